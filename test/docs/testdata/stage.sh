# stage.sh ROOT STAGE PAGE runs STAGE/PAGE.md, which is the script of a page, in an empty folder that has the examples.
# What the page takes for granted comes from its function in given.sh.
set -eEuo pipefail
root=$1 stage=$2 page=$3
exec 3>&2
trap 'echo "${BASH_SOURCE##*/}:$LINENO: exit code $?: $BASH_COMMAND" >&3' ERR
trap 'exit 143' TERM

# The newest first, so that workers leave while their server is still there.
finish() {
	set +e
	trap - ERR
	for pid in $(jobs -p | tac); do kill "$pid" 2>/dev/null && wait "$pid"; done
	chmod -R u+w "$stage"
}
trap finish EXIT

unset NATS_URL NATS_TOKEN NATS_CA NATS_CONTEXT
export ROOST_DATA_DIR=$stage/data ROOST_CONFIG_DIR=$stage/config XDG_CONFIG_HOME=$stage/config TMPDIR=$stage
export BROWSER=true no_proxy=localhost,.localhost,127.0.0.1${no_proxy:+,$no_proxy}

fail() { echo "$*" >&3 && return 1; }

exits_with() {
	local code=0
	eval "$2" || code=$?
	[ "$code" = "$1" ] || fail "$2: exited with $code"
}

prints() {
	local text
	text=$(eval "$2")
	[ "$text" = "$1" ] || fail "$2: printed $text"
}

# The command has to print something, and go on.
follows() {
	local output
	output=$(mktemp)
	eval "exec $1" >"$output" 2>&1 &
	local deadline=$((SECONDS + 60))
	until [ -s "$output" ]; do
		[ $SECONDS -lt $deadline ] || fail "$1: printed nothing"
		sleep 0.05
	done
	if timeout 0.3 tail --pid $! -s 0.05 -f /dev/null; then fail "$1: ended by itself: $(cat "$output")"; fi
	kill $!
	wait $! || true
}

mkdir -p "$stage/work/docs"
cp -r "$root/docs/examples" "$stage/work/docs"
cd "$stage/work"
source "$root/test/docs/testdata/given.sh"
if declare -F "given_$page" >/dev/null; then "given_$page"; else serve; fi
source "$stage/$page.md"
