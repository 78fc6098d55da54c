#!/bin/sh
# Runs in the guest as a unit without Delegate=, and leaves /work/passed if all holds.
set -eu
export SYSTEMD_PAGER=
export ROOST_DATA_DIR=/var/lib/roost
top=/sys/fs/cgroup
unit=$top/system.slice/roost.service
trap '[ -e /work/passed ] || journalctl --no-pager --lines 60 --output cat _TRANSPORT=stdout _TRANSPORT=journal | cat' EXIT

step() { echo "[$(cut -d. -f1 /proc/uptime) s] $*"; }
fail() {
	echo "FAILED: $*"
	exit 1
}
equal() { [ "$1" = "$2" ] || fail "got '$1', want '$2'"; }
contains() { case $1 in *"$2"*) ;; *) fail "'$2' is not in: $1" ;; esac }

# await COMMAND... gives a command five minutes to succeed.
await() {
	deadline=$(($(date +%s) + 300))
	until "$@" >/tmp/awaited 2>&1; do
		[ "$(date +%s)" -lt "$deadline" ] || fail "waited in vain for $*: $(cat /tmp/awaited)"
		sleep 2
	done
}

# logged UNIT WORD reports whether the unit's current start has logged the message.
logged() { journalctl --output cat "_SYSTEMD_INVOCATION_ID=$(systemctl show --value -p InvocationID "$1")" | grep -q "\"msg\":\"$2\""; }
replaced() { [ "$(systemctl show --value -p InvocationID roost)" != "$1" ] && logged roost ready; }
crash() {
	before=$(systemctl show --value -p InvocationID roost)
	kill -9 "$(systemctl show --value -p MainPID roost)"
	await replaced "$before"
}
# group_of NAME prints the group of the one sandbox whose folder is found under that name.
group_of() { find "$ROOST_DATA_DIR" -name sandbox.json -path "*/$1/*" -exec sed 's/.*"unified":"\([^"]*\)".*/\1/' {} +; }
limits() { cat "$1/cpu.max" "$1/memory.max" "$1/pids.max" | tr '\n' ' '; }
limited() { [ "$(limits "$1")" = "90000 100000 268435456 4608 " ]; }
thawed() { grep -qx 'frozen 0' "$1/cgroup.events"; }
# The count is only in the program's memory.
counts() { equal "$(roost actor call a1 /do/add)" "$1"; }
# strays prints Roost's groups that lie directly in one of systemd's slices.
strays() { find $top -regex '\(.*\.slice\|/sys/fs/cgroup\)/\(roost-[a-z0-9]*\|worker\)'; }

cat >/etc/roost/env <<ENV
ROOST_LOG_FORMAT=json
ROOST_SPARE_SANDBOXES=0
ROOST_SHUTDOWN_TIMEOUT=150s
ENV

step "roost doctor, in a unit that is not delegated"
said=$(roost doctor) || fail "$said"
contains "$said" "in a new scope under $top/system.slice"
equal "$(cat /proc/self/cgroup)" 0::/system.slice/checks.service
equal "$(strays)" ""
await sh -c "! ls -d $top/system.slice/roost-sandboxes-*"

step "roost doctor, in a namespace that lacks a controller"
said=$(unshare --cgroup roost doctor 2>&1) && fail "$said"
contains "$said" "has not been given the cpu controller"

step "the shipped unit keeps its sandboxes inside, with their limits"
systemctl start roost
await logged roost ready
roost template create box --sandbox --mount /usr/local/bin/guest:/guest --cpu 900m --memory 256Mi --start-timeout 5m -- /guest
roost actor create a1 --template box
roost actor resume a1
counts 1
group=$(group_of actors)
equal "$(dirname "$group")" "$unit"
limited "$group" || fail "its limits are $(limits "$group")"
equal "$(cat "/proc/$(systemctl show --value -p MainPID roost)/cgroup")" 0::/system.slice/roost.service/worker

step "daemon-reload changes nothing, and a suspend keeps the memory"
systemctl daemon-reload
limited "$group" || fail "its limits are $(limits "$group")"
roost actor suspend a1
[ ! -e "$group" ] || fail "$group is left"
roost actor resume a1
counts 2

step "after kill -9 systemd starts the unit again, and it adopts an actor and an executable"
roost executable create waiter --sandbox --cpu 900m --memory 256Mi -- sleep 1d
await sh -c 'roost executable get waiter | grep RUNNING'
group=$(group_of actors) waiter=$(group_of executables)
crash
counts 3
equal "$(group_of actors) $(group_of executables)" "$group $waiter"
await limited "$group"
await limited "$waiter"
await thawed "$waiter"
roost executable delete waiter --yes

step "a sandbox whose limit can be neither lifted nor set is saved and goes on"
echo -cpu >$unit/cgroup.subtree_control
roost actor snapshot a1
counts 4
echo +cpu >$unit/cgroup.subtree_control

step "a restart keeps the memory, and works at the first try"
systemctl restart roost
await logged roost ready
roost actor resume a1
counts 5

step "a stop saves the sandbox and leaves no group"
systemctl stop roost
equal "$(systemctl show --value -p Result roost)" success
[ ! -e "$unit" ] || fail "$unit is left: $(ls "$unit")"

step "a worker in a cgroup namespace wakes it, beside the container's first process"
systemd-run --quiet --unit container -p Delegate=yes -p EnvironmentFile=/etc/roost/env -p OOMPolicy=continue \
	unshare --cgroup --mount sh -c "umount $top && mount -t cgroup2 none $top && roost serve --data-dir $ROOST_DATA_DIR; exit"
await logged container ready
roost actor resume a1
counts 6
group=$top/system.slice/container.service/$(basename "$(group_of actors)")
limited "$group" || fail "its limits are $(limits "$group")"

step "a sandbox over its memory is killed, and nothing else"
roost actor call a1 '/do/grow?arg=400' >/dev/null 2>&1 || true # it dies before it answers
await sh -c 'roost actor get a1 -o json | grep MEMORY_LIMIT'
equal "$(strays)" ""

step passed
touch /work/passed
