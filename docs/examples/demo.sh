#!/bin/sh
# Counts, sleeps and wakes on a server of its own, which it removes afterwards.
# It needs roost and roost-counter on PATH; `make demo` sees to that.
set -eu
cd "$(dirname "$0")"
. ./stage.sh

serve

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
