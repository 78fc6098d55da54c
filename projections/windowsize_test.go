package projections

import (
	"bytes"
	"testing"

	"github.com/cockroachdb/pebble/v2"
	"go.uber.org/zap"
)

func TestTheWindowStaysWithinItsBytesAcrossRestartsAndAgainstTheRelay(t *testing.T) {
	const limit, rowBytes = 1 << 20, 10_000
	config := Config{Dir: t.TempDir(), Window: 100_000, WindowBytes: limit, Logger: zap.NewNop()}
	position := uint64(0)
	// Some runs are too short to close a segment.
	for _, commits := range []int{150, 2, 2, 2, 2, 2, 2, 300} {
		store, err := open(config)
		if err != nil {
			t.Fatal(err)
		}
		store.Hold(0)
		for range commits {
			position++
			txn := store.Begin()
			txn.head.Position, txn.changes = position, bytes.Repeat([]byte{1}, rowBytes)
			txn.storeWindow()
			if err := txn.batch.Commit(pebble.NoSync); err != nil {
				t.Fatal(err)
			}
			txn.Discard()

			stored := 0
			err := store.view(func(r *reader) error {
				for _, row := range r.rows(key(windowTable), prefixEnd(key(windowTable))) {
					stored += len(row)
				}
				return nil
			})
			if least := min(int(position)*rowBytes, limit*9/10); err != nil || stored > limit || stored < least {
				t.Fatalf("at position %d the window has %d bytes, want %d to %d: %v", position, stored, least, limit, err)
			}
		}
		if err := store.Close(); err != nil {
			t.Fatal(err)
		}
	}
}

func TestACommitLargerThanTheWindowStaysUntilTheNext(t *testing.T) {
	size := windowSize{limit: 100}
	size.add(1, 10)
	size.add(2, 500)
	if upTo := size.excessUpTo(2); upTo != 1 {
		t.Fatalf("the excess ends at %d, want 1", upTo)
	}
	size.add(3, 1)
	if upTo := size.excessUpTo(3); upTo != 2 {
		t.Fatalf("the excess ends at %d, want 2", upTo)
	}
}
