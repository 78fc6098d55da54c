#!/bin/sh
# Suspends a Python program that counts only in RAM, forks it, and wakes it on another worker.
# It needs roost and gVisor's runsc on PATH, python3 in /usr/bin, and root; see `make demo-sandbox`.
set -eu
cd "$(dirname "$0")"
. ./stage.sh

# expect TEXT COMMAND... runs a command that must print the text.
expect() {
	text=$1
	shift
	run "$@" | tee "$scratch/said"
	grep -qx "$text" "$scratch/said"
}

say "Can this machine run sandboxes?"
run roost doctor

serve --slots 0
worker east
worker west

say "Create a template, and an actor of it."
run roost template create counter --sandbox --mount "$PWD/memory.py:/app/memory.py" --memory 256Mi -- python3 /app/memory.py
run roost actor create a1 --template counter --worker-selector name=east

say "Count to three, in nothing but a variable."
for count in 1 2 3; do
	expect "a1 has counted to $count" roost actor call a1 -X POST
done

say "Suspend it: its memory becomes a snapshot. Then fork it."
run roost actor suspend a1
run roost actor fork a1 a2

say "Wake the first on the other worker, and the fork where it was. Each goes on by itself."
run roost actor update a1 --worker-selector name=west
expect "a1 has counted to 4" roost actor call a1 -X POST
expect "a1 has counted to 5" roost actor call a1 -X POST
expect "a2 has counted to 4" roost actor call a2 -X POST
run roost actor list
