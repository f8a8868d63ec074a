# Each test starts a registry of its own on loopback.
apt_install docker-registry
