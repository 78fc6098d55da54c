package process

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"io/fs"
	"os"
	"time"
)

// identity tells a program and its descendants from all other processes.
type identity struct {
	// Tag is inherited by all of them; see tag_linux.go.
	Tag uint64 `json:"mark"`
	// A pid alone may have been reused, so the leader goes by boot, pid and start time.
	Boot    string `json:"boot"`
	Leader  int    `json:"leader,omitempty"`
	Started uint64 `json:"started,omitempty"`
}

// record is one line of a record file, whose last whole line counts. The file is
// not synced, since no program outlives a power cut.
type record struct {
	identity
	Exit *Exit `json:"exit,omitempty"`
}

func (r record) write(path string, mode int) error {
	line, err := json.Marshal(r)
	if err != nil {
		return err
	}
	if mode == os.O_TRUNC {
		mode |= os.O_CREATE
	}
	file, err := os.OpenFile(path, os.O_WRONLY|mode, 0o600)
	if err != nil {
		return err
	}
	_, err = file.Write(append(line, '\n'))
	return errors.Join(err, file.Close())
}

// Errors of Adopt.
var (
	ErrNoRecord = errors.New("the worker has no record of its process")
	ErrNoTrace  = errors.New("the worker stopped in the middle of the launch, and found no trace of the program afterwards")
)

// Adopt returns the program in a Spec.Record, which may have exited already.
func Adopt(path string) (*Process, error) {
	text, err := os.ReadFile(path)
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		return nil, err
	}
	var last record
	for line := range bytes.Lines(text) {
		if next := (record{}); json.Unmarshal(line, &next) == nil {
			last = next
		}
	}
	if last.Tag == 0 {
		return nil, ErrNoRecord
	}
	p := newProcess(last.identity, path)
	if last.Leader == 0 {
		if err := p.tree.findLeader(); err != nil {
			ownTags.Delete(last.Tag)
			return nil, err
		}
		p.pid = p.tree.Leader
	}
	identity := p.tree.identity
	switch {
	case last.Exit != nil:
		p.exit = *last.Exit
	case identity.Boot == BootID() && isAlive(identity.Leader, identity.Started):
		go func() { p.finish(identity, awaitNonChild(identity.Leader, identity.Started)) }()
		return p, nil
	default:
		p.exit = Exit{Time: time.Now()}
	}
	close(p.exited)
	return p, nil
}

// EndLeftovers kills what is left of the program in a Spec.Record, if anything.
func EndLeftovers(path string) error {
	p, err := Adopt(path)
	if errors.Is(err, ErrNoRecord) || errors.Is(err, ErrNoTrace) {
		return nil
	}
	if err == nil {
		_, err = p.Stop(context.Background(), Stop{})
	}
	return err
}
