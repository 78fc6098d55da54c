#!/bin/sh
# Counts, sleeps and wakes on a server of its own, which it removes afterwards.
# It needs roost and roost-counter on PATH; `make demo` sees to that.
set -eu
cd "$(dirname "$0")"

scratch=$(mktemp -d)
export ROOST_DATA_DIR="$scratch/data"
unset ROOST_NATS_URL ROOST_HTTP_URL ROOST_ROUTER_URL ROOST_TOKEN ROOST_OUTPUT

roost serve --nats-addr 127.0.0.1:0 --http-addr 127.0.0.1:0 --router-addr 127.0.0.1:0 2>"$scratch/log" &
server=$!
trap 'kill "$server" 2>/dev/null && wait "$server"; rm -rf "$scratch"' EXIT
trap 'exit 130' INT TERM

# The server writes server.json once it is ready. Give it 30 seconds.
tries=300
until [ -f "$ROOST_DATA_DIR/server.json" ]; do
	tries=$((tries - 1))
	if [ "$tries" -eq 0 ] || ! kill -0 "$server" 2>/dev/null; then
		cat "$scratch/log" >&2
		exit 1
	fi
	sleep 0.1
done

say() { printf '\n# %s\n' "$*"; }
run() {
	printf '$ %s\n' "$*"
	"$@"
}

say "Create a tenant, a template and an actor. No program runs yet."
run roost apply -f counter.yaml
run roost -t acme actor list

say "A request wakes the actor. Count to three."
for _ in 1 2 3; do
	run roost -t acme actor call a1 -X POST
done
run roost -t acme actor list

say "Suspend it: the program ends, and its data directory becomes a snapshot."
run roost -t acme actor suspend a1
run roost -t acme snapshot list

say "The next request wakes it, and the count goes on."
run roost -t acme actor call a1 -X POST

say "Every step is an event in the log."
run roost -t acme actor history a1
