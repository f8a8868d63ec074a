# A private engine that leaves the machine's network alone.
apt_install docker.io
export DOCKER_HOST="unix://$services/docker.sock"
dockerd --data-root "$services/docker" --exec-root "$services/docker-exec" \
    --pidfile "$services/docker.pid" -H "$DOCKER_HOST" \
    --bridge=none --iptables=false --ip-forward=false --ip-masq=false >"$services/docker.log" 2>&1 &
stoppers+=("kill $!")
timeout 60 sh -c 'until /usr/bin/docker info >/dev/null 2>&1; do sleep 0.5; done'
