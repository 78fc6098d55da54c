#!/bin/sh
# Installs roost in both ways of docs/operate/install.md, and runs its demo as a user who is not root, outside the
# checkout and with nothing on PATH. It needs this machine's archive in .dist; `make test-install` sees to that.
set -eu
top=$(cd "$(dirname "$0")/.." && pwd)
scratch=$(mktemp -d)
trap 'rm -rf "$scratch"' EXIT
chmod 755 "$scratch"
cd "$scratch"

fail() {
	echo "$*" >&2
	exit 1
}

unprivileged() {
	if [ "$(id -u)" -eq 0 ]; then setpriv --reuid 65534 --regid 65534 --clear-groups "$@"; else "$@"; fi
}

try() {
	home=$(mktemp -d "$scratch/home.XXXXXX")
	chmod 777 "$home"
	said=$(cd "$home" && unprivileged env -i PATH=/nonexistent HOME="$home" TMPDIR="$home" "$1" demo)
	[ "$(echo "$said" | grep -x '[0-9]' | tr -d '\n')" = 1234 ] || fail "$1 did not count to 4: $said"
	[ -z "$(ls -A "$home")" ] || fail "$1 left $(ls -A "$home")"
	"$1" version | grep "commit $(git -C "$top" rev-parse HEAD)" || fail "$1 does not name its commit: $("$1" version)"
}

(cd "$top/.dist" && sha256sum --check --strict SHA256SUMS)
tar -xzf "$top"/.dist/roost_*_"$(go env GOOS)_$(go env GOARCH)".tar.gz
mv roost_*/roost archived
if ldd archived 2>/dev/null; then fail "the archive's binary is not static"; fi
try "$scratch/archived"

git clone --quiet "file://$top" clone
# The flag is the default, which GOFLAGS may have turned off.
(cd clone && GOBIN="$scratch/bin" go install -buildvcs=auto ./cmd/roost)
rm -rf clone
try "$scratch/bin/roost"
