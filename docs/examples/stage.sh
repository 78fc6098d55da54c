# shellcheck shell=sh
# What the demos share: a server of their own, which is removed when they end.

scratch=$(mktemp -d)
export ROOST_DATA_DIR="$scratch/data"
unset ROOST_NATS_URL ROOST_HTTP_URL ROOST_ROUTER_URL ROOST_TOKEN ROOST_OUTPUT

# The newest first, so that workers leave while their server is still there.
daemons=
trap 'for pid in $daemons; do kill "$pid" 2>/dev/null && wait "$pid"; done; rm -rf "$scratch"' EXIT
trap 'exit 130' INT TERM

# launch LOG ARGS... runs roost in the background.
launch() {
	log=$1
	shift
	: >"$log"
	roost "$@" --log-format json 2>>"$log" &
	daemons="$! $daemons"
}

# await WORD LOG PID waits up to 30 seconds for a process to log the word.
await() {
	tries=300
	until grep -q "\"msg\":\"$1\"" "$2"; do
		tries=$((tries - 1))
		if [ "$tries" -eq 0 ] || ! kill -0 "$3" 2>/dev/null; then
			cat "$2" >&2
			exit 1
		fi
		sleep 0.1
	done
}

# start WORD ARGS... does both.
start() {
	word=$1
	shift
	launch "$(mktemp "$scratch/log.XXXXXX")" "$@"
	await "$word" "$log" $!
}

serve() { start ready serve --nats-addr 127.0.0.1:0 --http-addr 127.0.0.1:0 --router-addr 127.0.0.1:0 "$@"; }
worker() { start joined worker run --name "$1" --label "name=$1"; }

say() { printf '\n# %s\n' "$*"; }
run() {
	printf '$ %s\n' "$*"
	"$@"
}
