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
)

const (
	// killTimeout bounds the wait after SIGKILL, which a process stuck in the kernel outlasts.
	killTimeout = 5 * time.Second
	longestPoll = 100 * time.Millisecond
	// lastWords is how long the descendants of a program that has ended by itself are
	// left alone, so that one which passes its output on can finish.
	lastWords = 250 * time.Millisecond
)

// tree is a program and its descendants: those that carry its mark, those in its
// session, and the children of any of these.
type tree struct {
	identity
	// ours is set once the session is known to be the program's.
	ours bool
	// guest is set if the mark is that of another program, and so tells nothing of who is a member.
	guest bool
	// known has the start time of each member seen so far, whose parent may since have gone.
	known map[int]uint64
	// strays is how many processes had to be told to end after the leader.
	strays int
	// frozen has the pids that freeze stopped, parents first.
	frozen []int
	// lastSeen are the members that freeze found when the machine had made forksThen processes.
	lastSeen  []int
	forksThen uint64
}

// watched holds the marks of this process's programs.
var watched sync.Map

// newMark is large enough to be harmless as a limit.
func newMark() uint64 { return 1<<61 + rand.Uint64N(1<<61) }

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

// freeze looks again until it finds no new member, since one may have forked meanwhile.
func (t *tree) freeze() error {
	const maxLooks = 16
	for range maxLooks {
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

// recentMembers may list some that have ended. It spares the look while no process has been made
// since the last, since one is a member from its birth or never.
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

// signalGroups is for a child that is just being forked, which no look can find. The kernel
// passes it the signals that go to its whole group.
func signalGroups(leaders []int, signal syscall.Signal) {
	for _, pid := range leaders {
		if pid > 1 {
			_ = syscall.Kill(-pid, signal) // it leads none
		}
	}
}

// end takes leaderExited as a hint for when to look again.
func (t *tree) end(ctx context.Context, how Stop, leaderExited <-chan struct{}) (killed bool, err error) {
	left, err := t.members()
	if err == nil && len(left) > 0 && how.Grace > 0 && ctx.Err() == nil {
		left, err = t.terminate(ctx, left, how, leaderExited)
	}
	if err != nil {
		t.killBlindly(leaderExited)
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

// killBlindly does what can be done without a look at the processes.
func (t *tree) killBlindly(leaderExited <-chan struct{}) {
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
	patience, done := min(lastWords, how.Grace/2), func(left []int) bool { return len(left) == 0 }
	if slices.Contains(left, t.Leader) {
		if how.Interrupt {
			_ = syscall.Kill(-t.Leader, syscall.SIGINT) // it has just ended
		} else {
			t.signal([]int{t.Leader}, syscall.SIGTERM)
		}
		if isInteractiveShell(t.Leader) {
			t.signal([]int{t.Leader}, syscall.SIGHUP) // it ignores the others
		}
		t.signal(left, syscall.SIGCONT) // an earlier worker may have frozen them
		patience, done = how.Grace/2, func(left []int) bool { return !slices.Contains(left, t.Leader) }
	}
	first, cancel := context.WithTimeout(ctx, patience)
	defer cancel()
	if left, err = t.poll(first, leaderExited, done); err != nil || len(left) == 0 {
		return left, err
	}
	t.strays = len(left)
	t.signal(slices.DeleteFunc(left, func(pid int) bool { return pid == t.Leader }), syscall.SIGTERM, syscall.SIGCONT)
	return t.poll(ctx, nil, func(left []int) bool { return len(left) == 0 })
}

// poll looks at the members, first when hint closes, until done accepts them or ctx ends.
func (t *tree) poll(ctx context.Context, hint <-chan struct{}, done func([]int) bool) ([]int, error) {
	if hint != nil {
		select {
		case <-hint:
		case <-ctx.Done():
		}
	}
	for delay := time.Millisecond; ; delay = min(2*delay, longestPoll) {
		left, err := t.members()
		if err != nil || done(left) || ctx.Err() != nil {
			return left, err
		}
		select {
		case <-ctx.Done():
		case <-time.After(delay):
		}
	}
}

// signal passes over a pid that has come to mean another process. Parents come first,
// or a script would go on to its next line when its child is killed.
func (t *tree) signal(pids []int, signals ...syscall.Signal) (reached []int) {
	for _, pid := range slices.SortedFunc(slices.Values(pids), t.byAge) {
		if startTime(pid) != t.known[pid] {
			continue
		}
		for _, signal := range signals {
			_ = syscall.Kill(pid, signal) // it has ended, or stays to be counted again
		}
		reached = append(reached, pid)
	}
	return reached
}
