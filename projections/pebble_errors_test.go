package projections

import (
	"syscall"
	"testing"
	"testing/synctest"
	"time"

	"github.com/cockroachdb/pebble/v2/vfs"
	"go.uber.org/zap"
)

func TestOnlyTheTableAfterABackgroundErrorWaits(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		fs := pacedTables{vfs.NewMem(), newBackgroundErrors(zap.NewNop())}
		waits := func(name string, want time.Duration) {
			t.Helper()
			began := time.Now()
			if _, err := fs.Create(name, vfs.WriteCategoryUnspecified); err != nil || time.Since(began) != want {
				t.Errorf("%s took %s, want %s; error: %v", name, time.Since(began), want, err)
			}
		}
		waits("1.sst", 0)
		fs.backgroundErrors.note(syscall.ENOSPC)
		fs.backgroundErrors.note(syscall.ENOSPC)
		waits("MANIFEST-2", 0)
		waits("3.sst", errorPause)
		waits("4.sst", 0)
	})
}
