#!/usr/bin/env bash
# Makes a base for the Containerfile with no image registry, from this machine's Debian sources and
# conda-forge's Python, and loads it into the engine under the name given. It has systemd too, for the
# tests of the service.
set -euo pipefail
certificates=/etc/ssl/certs/ca-certificates.crt
sources=$(ls /etc/apt/sources.list.d/debian.sources /etc/apt/sources.list 2>/dev/null | head -1 || true)
python=$(mktemp -d)
trap 'rm -rf "$python"' EXIT
micromamba create --quiet --yes --root-prefix "$python/root" --prefix "$python/prefix" \
    --relocate-prefix /usr/local --channel conda-forge "python=$(cat "$(dirname "$0")/../../.python-version")"
mmdebstrap --quiet --variant=essential --dpkgopt=force-unsafe-io \
    --include=passwd,mount,systemd,dbus,libpam-systemd,sudo \
    --customize-hook="mkdir -p \$1/etc/ssl/certs && cp $certificates \$1$certificates" \
    --customize-hook="cp -a $python/prefix/. \$1/usr/local" \
    bookworm - "$sources" |
    /usr/bin/docker import -c "ENV PATH=/usr/local/bin:/usr/sbin:/usr/bin PIP_CERT=$certificates" - "$1" >/dev/null
