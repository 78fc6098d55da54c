#!/busybox sh
# The guest's first process. It builds a root in memory around the host's /usr, and hands over to systemd.
set -eu
/busybox mkdir -p /bin /root /proc
/busybox mount -t proc proc /proc
/busybox --install -s /bin
export PATH=/bin
mkdir -p "/lib/modules/$(uname -r)"
mv /modules "/lib/modules/$(uname -r)/kernel"
depmod
for module in crc32c_generic virtio_pci 9pnet_virtio 9p veth overlay nf_tables nft_chain_nat nft_redir; do modprobe "$module"; done

# gVisor cannot pivot away from the initial root.
mount -t tmpfs -o mode=755 root /root
cd /root
mkdir -p usr work proc sys dev run tmp var/lib var/log root
for dir in bin sbin lib lib64; do ln -s "usr/$dir" "$dir"; done
mount -t 9p -o trans=virtio,ro,cache=loose,msize=512000 usr usr
mount -t 9p -o trans=virtio work work
mount -t tmpfs -o mode=755 local usr/local
cp -dR /files/. .
exec switch_root /root /lib/systemd/systemd
