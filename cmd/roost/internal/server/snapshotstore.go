package server

import (
	"context"
	"errors"
	"fmt"
	"path/filepath"
	"strings"
	"time"

	"github.com/spf13/pflag"

	"github.com/roost/roost/cmd/roost/internal/datadir"
	"github.com/roost/roost/proto/blob"
)

// StoreSettings say where the snapshot store is.
type StoreSettings struct {
	location string
}

// Bind adds the flags.
func (s *StoreSettings) Bind(flags *pflag.FlagSet) {
	flags.StringVar(&s.location, "snapshot-store", "", "a directory for snapshots (default: snapshots in the data directory)")
}

// Shared reports whether --snapshot-store is set, without which no other server can reach the store.
func (s StoreSettings) Shared() bool { return s.location != "" }

func (s *StoreSettings) check(faults *flagFaults) {
	var err error
	if strings.Contains(s.location, "://") {
		err = errors.New("must be a directory")
	} else if s.Shared() {
		s.location, err = filepath.Abs(s.location)
	}
	faults.add("snapshot-store", err)
}

// private returns the paths that no sandbox may see.
func (s StoreSettings) private() []string {
	if s.Shared() {
		return []string{s.location}
	}
	return nil
}

func (s StoreSettings) open(dir datadir.Dir) blob.Store {
	if s.Shared() {
		return blob.Dir(s.location)
	}
	return blob.Dir(dir.Snapshots())
}

// catchUp returns once the views hold every commit that the log had when it was called.
func (s *server) catchUp(ctx context.Context) error {
	if s.store.Shared() {
		return s.store.Current(ctx)
	}
	const poll = 5 * time.Millisecond
	ctx, cancel := context.WithTimeout(ctx, s.settings.LogTimeout)
	defer cancel()
	end, err := s.storage.log.End(ctx)
	for err == nil && s.store.Head().Sequence < end {
		select {
		case <-ctx.Done():
			err = fmt.Errorf("the views have yet to reach commit %d: %w", end, ctx.Err())
		case <-time.After(poll):
		}
	}
	return err
}
