#!/bin/bash
# Runs tests/v4l2/check.py against a real V4L2 device: the vivid driver of a Debian kernel, in an
# emulated machine that sees this one's files read-only and has no network.
#
#   apt-get install qemu-system-x86 busybox-static cpio kmod
#   tests/v4l2/run.sh .venv/bin/python
set -euo pipefail
python=$(realpath --no-symlinks "$1")
check=$(realpath "$(dirname "$0")/check.py")
work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT
cd "$work"

apt-get download -qq "$(apt-cache depends linux-image-amd64 | awk '/Depends/ {print $2; exit}')"
dpkg-deb -x ./*.deb kernel
version=$(basename kernel/lib/modules/*)
depmod -b kernel "$version"
mkdir -p root/{bin,host,modules}
cp "$(command -v busybox)" root/bin/
modprobe -d kernel -S "$version" --show-depends -a virtio_pci 9pnet_virtio 9p vivid |
    awk '!seen[$2]++ {print $2}' | nl -n rz | while read -r place module; do
    cp "$module" "root/modules/$place.ko"
done

cat >root/init <<INIT
#!/bin/busybox sh
/bin/busybox --install -s /bin
for module in /modules/*; do insmod \$module; done
mount -t 9p -o trans=virtio,ro,cache=loose,msize=512000 host /host
mount -t devtmpfs dev /host/dev
mount -t proc proc /host/proc
mount -t sysfs sys /host/sys
chroot /host "$python" -B "$check" && echo "V4L2: passed"
poweroff -f
INIT
chmod +x root/init
(cd root && find . | cpio --quiet -o -H newc) >initrd

qemu-system-x86_64 -accel tcg -cpu max -m 1G -nographic -nic none -no-reboot \
    -kernel kernel/boot/vmlinuz-* -initrd initrd -append "console=ttyS0 quiet panic=-1" \
    -virtfs local,path=/,mount_tag=host,security_model=none,readonly=on,multidevs=remap \
    </dev/null | tee log
grep -q "V4L2: passed" log
