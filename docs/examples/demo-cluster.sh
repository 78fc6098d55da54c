#!/bin/sh
# Starts three servers and two workers, and kills the writer while an actor counts.
# It needs roost and roost-counter on PATH; `make demo-cluster` sees to that. The servers
# take the nine ports from DEMO_PORT on.
set -eu
cd "$(dirname "$0")"
. ./stage.sh

port=${DEMO_PORT:-7400}
cluster="a=127.0.0.1:$port,b=127.0.0.1:$((port + 3)),c=127.0.0.1:$((port + 6))"
od -An -N32 -tx1 /dev/urandom | tr -d ' \n' >"$scratch/secret"
mkdir "$scratch/store"

# address SERVER FIELD
address() { sed "s/.*\"$2\":\"\([^\"]*\)\".*/\1/" "$scratch/$1/server.json"; }

say "Start three servers. None is ready until it has met the others."
for name in a b c; do
	launch "$scratch/$name.log" serve --data-dir "$scratch/$name" --slots 0 \
		--cluster "$cluster" --cluster-name "$name" --cluster-secret-file "$scratch/secret" --snapshot-store "$scratch/store" \
		--nats-addr 127.0.0.1:0 --http-addr 127.0.0.1:0 --router-addr 127.0.0.1:0
	echo $! >"$scratch/$name.pid"
done
for name in a b c; do
	await ready "$scratch/$name.log" "$(cat "$scratch/$name.pid")"
done
ROOST_TOKEN=$(cat "$scratch/a/admin.token")
ROOST_HTTP_URL="$(address a httpUrl),$(address b httpUrl),$(address c httpUrl)"
export ROOST_TOKEN ROOST_HTTP_URL ROOST_DATA_DIR="$scratch/a" # beside which the workers make theirs
worker w1
worker w2
run roost status

writer=$(roost status | awk '$2 == "WRITER" { print $1 }')
survivor=$(roost status | awk '$2 == "FOLLOWER" { print $1; exit }')
ROOST_ROUTER_URL=$(address "$survivor" routerUrl)
export ROOST_ROUTER_URL

say "Count through the router of $survivor, which is not the writer."
run roost apply -f counter.yaml
run roost -t acme actor call a1 -X POST

say "Kill the writer, $writer. The awake actor answers at once."
run kill -9 "$(cat "$scratch/$writer.pid")"
run roost -t acme actor call a1 -X POST

say "A command waits for the election. The actor sleeps, and wakes with its count."
run roost -t acme actor suspend a1
run roost -t acme actor call a1 -X POST
run roost status
