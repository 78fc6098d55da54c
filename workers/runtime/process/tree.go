package process

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"slices"
	"sync"
	"syscall"
	"time"

	"github.com/roost/roost/proto/sys/retry"
	"github.com/roost/roost/proto/sys/waits"
)

const (
	// killTimeout bounds the wait after SIGKILL, which does not end a process that is stuck in the kernel.
	killTimeout = 5 * time.Second
	// drainDelay is how long the descendants of a program that has ended by itself are
	// left alone, so that one which passes its output on can finish.
	drainDelay = 250 * time.Millisecond
)

// pollBackoff spaces the scans while a program ends.
var pollBackoff = retry.Backoff{First: time.Millisecond, Max: 100 * time.Millisecond}

// tree is a program and its descendants: those that carry its tag, those in its
// session, and the children of any of these.
type tree struct {
	identity
	// ownsSession is set once the session with the leader's number is known to be the program's.
	ownsSession bool
	// borrowedTag is set for a command, whose tag is its program's and so does not tell who is a member.
	borrowedTag bool
	// known has the start time of each member seen so far, whose parent may since have gone.
	known map[int]uint64
	// strays is how many processes had to be told to end after the leader.
	strays int
	// frozen has the pids that freeze stopped, parents first.
	frozen []int
	// lastSeen caches the members for freeze. It was taken when the machine's count of forks was forksThen.
	lastSeen  []int
	forksThen uint64
}

// ownTags holds the tags of the programs that this process has started or adopted.
var ownTags sync.Map

// newTag returns a random tag that is large enough to be harmless as a resource limit.
func newTag() uint64 { return 1<<61 + rand.Uint64N(1<<61) }

// findLeader takes the oldest member for the leader, whose pid was never recorded.
func (t *tree) findLeader() error {
	pids, err := t.members()
	if err != nil || len(pids) == 0 {
		return cmp.Or(err, ErrNoTrace)
	}
	t.Leader = slices.MinFunc(pids, t.byAge)
	t.Started = t.known[t.Leader]
	return nil
}

func (t *tree) byAge(a, b int) int { return cmp.Or(cmp.Compare(t.known[a], t.known[b]), a-b) }

// freeze sends SIGSTOP, and scans again until it finds no new member, since one may have forked meanwhile.
func (t *tree) freeze() error {
	const maxScans = 16
	for range maxScans {
		members, err := t.recentMembers()
		members = slices.DeleteFunc(members, func(pid int) bool { return slices.Contains(t.frozen, pid) })
		if err != nil || len(members) == 0 {
			return err
		}
		signalGroups(t.signal(members, syscall.SIGSTOP), syscall.SIGSTOP)
		t.frozen = append(t.frozen, slices.SortedFunc(slices.Values(members), t.byAge)...)
	}
	return errors.New("it starts processes faster than they can be stopped")
}

// recentMembers may list some that have ended. It skips the scan if the machine has made no process since the last
// one, because a process is a member from its start or never.
func (t *tree) recentMembers() ([]int, error) {
	if forks := forkCount(); forks == 0 || forks != t.forksThen {
		members, err := t.members()
		if err != nil {
			return nil, err
		}
		t.lastSeen, t.forksThen = members, forks
	}
	return slices.Clone(t.lastSeen), nil
}

// thaw wakes children first, so that no shell sees a job of its own stopped.
func (t *tree) thaw() {
	var woken []int
	for _, pid := range slices.Backward(t.frozen) {
		woken = append(woken, t.signal([]int{pid}, syscall.SIGCONT)...)
	}
	signalGroups(woken, syscall.SIGCONT)
	t.frozen = nil
}

// signalGroups signals the process group that each pid leads. That reaches a child that is just being forked, which no
// scan can find: the kernel passes it the signals that go to its whole group.
func signalGroups(leaders []int, signal syscall.Signal) {
	for _, pid := range leaders {
		if pid > 1 {
			_ = syscall.Kill(-pid, signal) // it fails if the pid leads no group
		}
	}
}

// end terminates the members, and kills those that are left after the grace period. It takes leaderExited as a hint
// for when to scan again.
func (t *tree) end(ctx context.Context, how Stop, leaderExited <-chan struct{}) (killed bool, err error) {
	left, err := t.members()
	if err == nil && len(left) > 0 && how.Grace > 0 && ctx.Err() == nil {
		left, err = t.terminate(ctx, left, how, leaderExited)
	}
	if err != nil {
		t.killGroup(leaderExited)
	}
	if err != nil || len(left) == 0 {
		return false, err
	}
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), killTimeout)
	defer cancel()
	t.signal(left, syscall.SIGKILL)
	left, err = t.poll(ctx, nil, func(left []int) bool {
		t.signal(left, syscall.SIGKILL)
		return len(left) == 0
	})
	if err == nil && len(left) > 0 {
		err = fmt.Errorf("%d of its processes outlived SIGKILL by %s", len(left), killTimeout)
	}
	return true, err
}

// killGroup kills the leader's process group, which needs no scan.
func (t *tree) killGroup(leaderExited <-chan struct{}) {
	select {
	case <-leaderExited: // its pid may be another's by now
	default:
		_ = syscall.Kill(-t.Leader, syscall.SIGKILL)
	}
}

// terminate gives each process one SIGTERM, since a second makes many give up
// saving. The leader is first, as it may pass the signal on; if it neither exits
// nor does that, the rest get theirs half-way through the grace period.
func (t *tree) terminate(ctx context.Context, left []int, how Stop, leaderExited <-chan struct{}) (_ []int, err error) {
	ctx, cancel := context.WithTimeout(ctx, how.Grace)
	defer cancel()
	leaderTimeout := min(drainDelay, how.Grace/2)
	done := func(left []int) bool { return len(left) == 0 }
	if slices.Contains(left, t.Leader) {
		if how.Interrupt {
			_ = syscall.Kill(-t.Leader, syscall.SIGINT) // it fails if the group has just ended
		} else {
			t.signal([]int{t.Leader}, syscall.SIGTERM)
		}
		if isInteractiveShell(t.Leader) {
			t.signal([]int{t.Leader}, syscall.SIGHUP) // it ignores the others
		}
		t.signal(left, syscall.SIGCONT) // an earlier worker may have frozen them
		leaderTimeout = how.Grace / 2
		done = func(left []int) bool { return !slices.Contains(left, t.Leader) }
	}
	first, cancel := context.WithTimeout(ctx, leaderTimeout)
	defer cancel()
	if left, err = t.poll(first, leaderExited, done); err != nil || len(left) == 0 {
		return left, err
	}
	t.strays = len(left)
	t.signal(slices.DeleteFunc(left, func(pid int) bool { return pid == t.Leader }), syscall.SIGTERM, syscall.SIGCONT)
	return t.poll(ctx, nil, func(left []int) bool { return len(left) == 0 })
}

// poll waits for hint, if there is one, and then scans the members until done accepts them or ctx ends.
func (t *tree) poll(ctx context.Context, hint <-chan struct{}, done func([]int) bool) ([]int, error) {
	if hint != nil {
		select {
		case <-hint:
		case <-ctx.Done():
		}
	}
	for attempt := 0; ; attempt++ {
		left, err := t.members()
		if err != nil || done(left) || ctx.Err() != nil {
			return left, err
		}
		_ = waits.Sleep(ctx, pollBackoff.Delay(attempt)) // the members are scanned once more after ctx has ended
	}
}

// signal skips a pid that has been reused by another process. Parents come first, or a script would go on to its next
// line when its child is killed.
func (t *tree) signal(pids []int, signals ...syscall.Signal) (reached []int) {
	for _, pid := range slices.SortedFunc(slices.Values(pids), t.byAge) {
		if startTime(pid) != t.known[pid] {
			continue
		}
		for _, signal := range signals {
			_ = syscall.Kill(pid, signal) // if it is still there, the next scan finds it
		}
		reached = append(reached, pid)
	}
	return reached
}
