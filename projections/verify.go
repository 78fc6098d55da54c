package projections

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"iter"

	"github.com/roost/roost/proto/apierr"
	v1 "github.com/roost/roost/proto/roost/v1"
)

// ErrDiverged means that the views are not what the log gives.
var ErrDiverged = errors.New("the views differ from a replay of the log; run `roost admin rebuild`")

// Verify checks the log's whole hash chain, replays it into scratch views, and
// compares those with the store row by row. Commands may go on meanwhile.
func (s *Store) Verify(ctx context.Context) (*v1.VerifyReport, error) {
	if !s.verifying.TryLock() {
		return nil, apierr.New(v1.Error_ABORTED, "another verification is under way")
	}
	defer s.verifying.Unlock()
	replayed, err := openScratch(s.config)
	if err != nil {
		return nil, err
	}
	report := &v1.VerifyReport{}
	err = s.view(func(stored *reader) error { return s.verify(ctx, stored, replayed, report) })
	return report, errors.Join(err, replayed.Close(), s.config.fs().RemoveAll(replayed.config.Dir))
}

func (s *Store) verify(ctx context.Context, stored *reader, replayed *Store, report *v1.VerifyReport) error {
	head, err := stored.head()
	if err != nil {
		return err
	}
	end, err := s.checkCursor(ctx, head)
	if err != nil {
		return err
	}
	apply := func(commit decoded) error {
		report.Events += uint64(len(commit.GetEvents()))
		return replayed.apply(commit, shortcuts{})
	}
	s.config.Log.DropCaches()
	if err := replayed.replay(ctx, head.Sequence, apply); err != nil {
		return err
	}
	err = replayed.view(func(expected *reader) (err error) {
		report.RowsCompared, err = compare(stored, expected)
		return err
	})
	if err != nil {
		return err
	}
	err = replayed.replay(ctx, end, apply)
	report.Commits, report.ViewsPosition = replayed.Head().Sequence, head.Position
	return err
}

// compare returns how many rows are equal, or the first that is not. The window
// counts only where both have it, since its length is a setting.
func compare(stored, expected *reader) (uint64, error) {
	storedStart, err := stored.windowStart()
	if err != nil {
		return 0, err
	}
	expectedStart, err := expected.windowStart()
	if err != nil {
		return 0, err
	}
	var total uint64
	for _, span := range [][2][]byte{
		{nil, key(segmentTable)},
		{numbered(key(windowTable), max(storedStart, expectedStart)+1), nil},
	} {
		count, err := compareRows(stored.rows(span[0], span[1]), expected.rows(span[0], span[1]))
		total += count
		if err != nil {
			return total, err
		}
	}
	return total, nil
}

func compareRows(stored, expected iter.Seq2[[]byte, []byte]) (count uint64, err error) {
	nextStored, stop := iter.Pull2(stored)
	defer stop()
	for key, value := range expected {
		storedKey, storedValue, ok := nextStored()
		switch order := bytes.Compare(storedKey, key); {
		case !ok || order > 0:
			return count, fmt.Errorf("row %q is missing: %w", key, ErrDiverged)
		case order < 0:
			return count, fmt.Errorf("row %q should not be there: %w", storedKey, ErrDiverged)
		case !bytes.Equal(storedValue, value):
			return count, fmt.Errorf("row %q has the wrong value: %w", key, ErrDiverged)
		}
		count++
	}
	if key, _, ok := nextStored(); ok {
		return count, fmt.Errorf("row %q should not be there: %w", key, ErrDiverged)
	}
	return count, nil
}
