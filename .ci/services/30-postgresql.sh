# The tests start a cluster of their own, so the package must not make one.
apt_install postgresql-common
echo 'create_main_cluster = false' >>/etc/postgresql-common/createcluster.conf
apt_install postgresql
