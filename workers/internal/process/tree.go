package process

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"slices"
	"syscall"
	"time"
)

const (
	// killTimeout bounds the wait after SIGKILL, which a process stuck in the kernel outlasts.
	killTimeout = 5 * time.Second
	longestPoll = 100 * time.Millisecond
)

// tree identifies a program and its descendants: those in its session, those with
// its marker in their environment, and the children of any of these.
type tree struct {
	RunID string `json:"runId"`
	// A pid alone may have been reused, so the leader goes by boot, pid and start time.
	Boot    string `json:"boot"`
	Leader  int    `json:"leader"`
	Started uint64 `json:"started"`
	// ours is set once the session is known to be the program's.
	ours bool
	// known has the start time of each member seen so far, whose parent may since have gone.
	known map[int]uint64
}

func (t tree) marker() string { return "ROOST_RUN_ID=" + t.RunID }

func (t tree) save(path string) error {
	text, err := json.Marshal(t)
	if err == nil {
		err = os.WriteFile(path+".new", text, 0o600)
	}
	if err != nil {
		return err
	}
	return os.Rename(path+".new", path)
}

// EndLeftovers stops, as Stop does, what is left of the program in a Spec.Record.
func EndLeftovers(ctx context.Context, record string, grace time.Duration) error {
	text, err := os.ReadFile(record)
	if errors.Is(err, fs.ErrNotExist) {
		return nil
	}
	if err != nil {
		return err
	}
	// Only a power cut leaves a broken record, and no program survives that.
	var t tree
	if readable := json.Unmarshal(text, &t) == nil; readable && t.Boot == bootID() {
		_, err = t.end(ctx, grace, nil)
	}
	return err
}

// end takes leaderExited, which may be nil, as a hint for when to look again.
func (t *tree) end(ctx context.Context, grace time.Duration, leaderExited <-chan struct{}) (killed bool, err error) {
	left, err := t.members()
	if err == nil && len(left) > 0 && grace > 0 && ctx.Err() == nil {
		left, err = t.terminate(ctx, left, grace, leaderExited)
	}
	if err != nil || len(left) == 0 {
		return false, err
	}
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), killTimeout)
	defer cancel()
	left, err = t.poll(ctx, nil, func(left []int) bool {
		signal(left, syscall.SIGKILL)
		return len(left) == 0
	})
	if err == nil && len(left) > 0 {
		err = fmt.Errorf("%d of its processes outlived SIGKILL by %s", len(left), killTimeout)
	}
	return true, err
}

// terminate gives each process one SIGTERM, since a second makes many give up
// saving. The leader is first, as it may pass the signal on; if it neither exits
// nor does that, the rest get theirs half-way through the grace period.
func (t *tree) terminate(ctx context.Context, left []int, grace time.Duration, leaderExited <-chan struct{}) (_ []int, err error) {
	ctx, cancel := context.WithTimeout(ctx, grace)
	defer cancel()
	if slices.Contains(left, t.Leader) {
		signal([]int{t.Leader}, syscall.SIGTERM)
		firstHalf, cancel := context.WithTimeout(ctx, grace/2)
		defer cancel()
		left, err = t.poll(firstHalf, leaderExited, func(left []int) bool { return !slices.Contains(left, t.Leader) })
	}
	if err != nil || len(left) == 0 {
		return left, err
	}
	signal(slices.DeleteFunc(left, func(pid int) bool { return pid == t.Leader }), syscall.SIGTERM)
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

func signal(pids []int, signal syscall.Signal) {
	for _, pid := range pids {
		_ = syscall.Kill(pid, signal) // it has ended, or stays to be counted again
	}
}
