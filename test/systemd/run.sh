#!/bin/sh
# Boots a host with systemd and only cgroup v2 in QEMU, without KVM or a network, and runs checks.sh there.
# Its arguments are the folders with the kernel, with gVisor and with roost; see `make test-systemd`.
set -eu
kernel=$1 gvisor=$2 bin=$3
here=$(cd "$(dirname "$0")" && pwd)
scratch=$(mktemp -d)
trap 'rm -rf "$scratch"' EXIT
trap 'exit 130' INT TERM

files=$scratch/initrd/files units=$scratch/initrd/files/etc/systemd/system
mkdir -p "$scratch/work" "$units" "$files/usr/local/bin" "$files/etc/roost"
cp -r "$kernel/busybox" "$kernel/modules" "$scratch/initrd"
cp "$here/init.sh" "$scratch/initrd/init"
cp -r "$gvisor/runsc" "$gvisor/gvisor-bin" "$bin/roost" "$files/usr/local/bin"
CGO_ENABLED=0 go build -C "$here" -o "$files/usr/local/bin/guest" ../internal/guest
cp "$here/../../docs/examples/roost-sandboxes.service" "$units/roost.service"
cp "$here/checks.sh" "$scratch/work"
echo 'root:x:0:0::/root:/bin/sh' >"$files/etc/passwd"
echo 'root:x:0:' >"$files/etc/group"
echo 0123456789abcdef0123456789abcdef >"$files/etc/machine-id"
# Of the usual boot only the journal is started, which saves most of a minute.
for target in sysinit basic network-online; do printf '[Unit]\nDefaultDependencies=no\n' >"$units/$target.target"; done
find /usr/lib/systemd/system/sysinit.target.wants -mindepth 1 -printf '%f\n' | grep -v journald.service | while read -r unit; do
	ln -s /dev/null "$units/$unit"
done
cat >"$units/checks.service" <<UNIT
[Unit]
Wants=systemd-journald.service
After=systemd-journald.service
SuccessAction=poweroff-immediate
FailureAction=poweroff-immediate
[Service]
Environment=HOME=/root
ExecStart=/bin/sh /work/checks.sh
StandardOutput=tty
UNIT
(cd "$scratch/initrd" && find . | ./busybox cpio -o -H newc >../initrd.cpio)

timeout --foreground 20m qemu-system-x86_64 -accel tcg -smp 1 -m 3000 -nic none -display none -monitor none -serial stdio -no-reboot \
	-cpu qemu64,+ssse3,+sse4.1,+sse4.2,+popcnt,+xsave,+xsaveopt,+fsgsbase \
	-kernel "$kernel/vmlinuz" -initrd "$scratch/initrd.cpio" \
	-append 'console=ttyS0 quiet panic=-1 mitigations=off cryptomgr.notests systemd.unit=checks.service systemd.show_status=no' \
	-virtfs local,path=/usr,mount_tag=usr,security_model=none,readonly=on,multidevs=remap \
	-virtfs "local,path=$scratch/work,mount_tag=work,security_model=none" </dev/null
[ -e "$scratch/work/passed" ] || { echo "the checks in the guest did not pass" >&2; exit 1; }
