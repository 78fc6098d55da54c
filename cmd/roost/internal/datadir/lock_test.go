package datadir

import (
	"errors"
	"testing"
	"testing/synctest"

	"github.com/gofrs/flock"
)

// lockBehindChild starts a Lock while the files of a dead owner are still open.
func lockBehindChild(t *testing.T) (child *flock.Flock, result <-chan error) {
	t.Helper()
	dir, done := Dir(t.TempDir()), make(chan error, 1)
	child = flock.New(dir.path(filesLock))
	if err := child.Lock(); err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { _ = child.Unlock() })
	go func() {
		unlock, err := dir.Lock()
		if err == nil {
			err = unlock()
		}
		done <- err
	}()
	if synctest.Wait(); len(done) > 0 {
		t.Fatalf("it did not wait: %v", <-done)
	}
	return child, done
}

func TestLockWaitsForTheChildOfAKilledOwner(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		child, result := lockBehindChild(t)
		if err := errors.Join(child.Unlock(), <-result); err != nil {
			t.Fatal(err)
		}
	})
}

func TestLockDoesNotWaitForEver(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		if _, result := lockBehindChild(t); !errors.Is(<-result, ErrInUse) {
			t.Fatal("the directory was not refused")
		}
	})
}
