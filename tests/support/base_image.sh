#!/usr/bin/env bash
# Makes a base for the Containerfile with no image registry, from this machine's Debian sources, and
# loads it into the engine under the name given. It has systemd too, for the tests of the service.
set -euo pipefail
certificates=/etc/ssl/certs/ca-certificates.crt
sources=$(ls /etc/apt/sources.list.d/debian.sources /etc/apt/sources.list 2>/dev/null | head -1 || true)
mmdebstrap --quiet --variant=essential --dpkgopt=force-unsafe-io \
    --include=passwd,mount,python3,python3-venv,systemd,dbus,libpam-systemd,sudo \
    --customize-hook="mkdir -p \$1/etc/ssl/certs && cp $certificates \$1$certificates" \
    bookworm - "$sources" |
    /usr/bin/docker import -c "ENV PATH=/usr/sbin:/usr/bin PIP_CERT=$certificates" - "$1" >/dev/null
