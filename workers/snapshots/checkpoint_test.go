package snapshots_test

import (
	"errors"
	"runtime"
	"testing"

	"github.com/roost/roost/workers/snapshots"
)

// What another goroutine can see is what a kill can leave.
func TestASealIsWholeAsSoonAsItExists(t *testing.T) {
	for range 300 {
		checkpoint, sealed := snapshots.Checkpoint(t.TempDir()), make(chan error, 1)
		go func() { sealed <- checkpoint.Seal() }()
		for !checkpoint.Exists() && len(sealed) == 0 {
			runtime.Gosched()
		}
		if err := errors.Join(checkpoint.Verify(), <-sealed); err != nil {
			t.Fatal(err)
		}
	}
}
