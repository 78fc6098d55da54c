#!/bin/sh
# Unpacks Debian's kernel and a static BusyBox into a folder, without installing either.
set -eu
target=$1
scratch=$(mktemp -d)
trap 'rm -rf "$scratch"' EXIT
chmod 777 "$scratch" # apt downloads as a user of its own
cd "$scratch"

kernel=$(apt-cache depends linux-image-amd64 | sed -n 's/.*Depends: \(linux-image-.*\)/\1/p' | head -n 1)
apt-get download busybox-static "${kernel:?apt knows no linux-image-amd64; run apt-get update}"
for package in *.deb; do dpkg-deb --extract "$package" tree; done
mkdir -p "$target/modules"
cp "$(find tree -type f -name busybox -path '*/bin/*')" "$target"
# The folders with 9p, virtio, veth, overlayfs and nftables, and what those depend on.
(cd "$(find tree -type d -path '*/lib/modules/*' -name kernel -prune)" &&
	cp -r --parents crypto lib drivers/virtio drivers/net/veth.ko* fs/9p fs/fscache fs/netfs fs/overlayfs net/9p net/netfilter net/ipv?/netfilter "$target/modules")
# The kernel comes last, so that a run which broke off is not taken for a whole one.
cp tree/boot/vmlinuz-* "$target/vmlinuz"
