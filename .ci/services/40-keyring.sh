# The wizard's tests start a Secret Service of their own.
apt_install gnome-keyring dbus openssl
