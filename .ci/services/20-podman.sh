apt_install podman runc
export POTLUCK_TEST_PODMAN="unix://$services/podman.sock"
# Podman's default limits exceed what some machines allow.
printf '[containers]\ndefault_ulimits = ["nofile=1024:1024", "nproc=1024:1024"]\n' \
    >"$services/containers.conf"
# Started away from the checkout, because it leaves a file behind when memory runs out.
env -C "$services" CONTAINERS_CONF="$services/containers.conf" podman --root "$services/podman" \
    --runroot "$services/podman-run" --runtime runc --cgroup-manager cgroupfs \
    --events-backend none system service --time 0 "$POTLUCK_TEST_PODMAN" >"$services/podman.log" 2>&1 &
stoppers+=("kill $!")
timeout 60 sh -c "until [ -S '$services/podman.sock' ]; do sleep 0.5; done"
