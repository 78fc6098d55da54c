package projections

import (
	"syscall"
	"testing"
	"testing/synctest"
	"time"

	"github.com/cockroachdb/pebble/v2/vfs"
	"go.uber.org/zap"
)

func TestOnlyTheTableAfterASetbackWaits(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		fs := pacedTables{vfs.NewMem(), newSetbacks(zap.NewNop())}
		waits := func(name string, want time.Duration) {
			t.Helper()
			began := time.Now()
			if _, err := fs.Create(name, vfs.WriteCategoryUnspecified); err != nil || time.Since(began) != want {
				t.Errorf("%s took %s, want %s; error: %v", name, time.Since(began), want, err)
			}
		}
		waits("1.sst", 0)
		fs.setbacks.note(syscall.ENOSPC)
		fs.setbacks.note(syscall.ENOSPC)
		waits("MANIFEST-2", 0)
		waits("3.sst", setbackPause)
		waits("4.sst", 0)
	})
}
