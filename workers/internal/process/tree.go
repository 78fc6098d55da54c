package process

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"syscall"
	"time"
)

const (
	// killTimeout bounds the wait after SIGKILL, which a process stuck in the kernel outlasts.
	killTimeout = 5 * time.Second
	longestPoll = 100 * time.Millisecond
)

// tree identifies a program and its descendants: those in its session, and those
// that left it but still have its marker in their environment.
type tree struct {
	RunID string `json:"runId"`
	// A pid alone may have been reused, so the leader goes by boot, pid and start time.
	Boot    string `json:"boot"`
	Leader  int    `json:"leader"`
	Started uint64 `json:"started"`
	// ours is set if this process started the leader.
	ours bool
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
		return t.end(ctx, grace, nil)
	}
	return nil
}

// end takes leaderExited, which may be nil, as a hint for when to look again.
func (t *tree) end(ctx context.Context, grace time.Duration, leaderExited <-chan struct{}) error {
	if grace > 0 && ctx.Err() == nil {
		gentle, cancel := context.WithTimeout(ctx, grace)
		defer cancel()
		// Signalled once: a second SIGTERM makes many programs give up saving, and a
		// helper that they start in order to save must be left to finish.
		if left, err := t.signal(syscall.SIGTERM); err != nil || left == 0 {
			return err
		}
		if left, err := t.await(gentle, 0, leaderExited); err != nil || left == 0 {
			return err
		}
	}
	firm, cancel := context.WithTimeout(context.WithoutCancel(ctx), killTimeout)
	defer cancel()
	left, err := t.await(firm, syscall.SIGKILL, nil)
	if err == nil && left > 0 {
		err = fmt.Errorf("%d of its processes outlived SIGKILL by %s", left, killTimeout)
	}
	return err
}

// await sends a signal, or none for 0, until no process is left or ctx ends.
func (t *tree) await(ctx context.Context, signal syscall.Signal, leaderExited <-chan struct{}) (left int, err error) {
	if leaderExited != nil {
		select {
		case <-leaderExited:
		case <-ctx.Done():
		}
	}
	for delay := time.Millisecond; ; delay = min(2*delay, longestPoll) {
		if left, err = t.signal(signal); err != nil || left == 0 {
			return left, err
		}
		select {
		case <-ctx.Done():
			return left, nil
		case <-time.After(delay):
		}
	}
}

func (t *tree) signal(signal syscall.Signal) (found int, err error) {
	members, err := t.members()
	for _, pid := range members {
		_ = syscall.Kill(pid, signal) // it has ended, or stays to be counted again
	}
	return len(members), err
}
