package blob

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"io/fs"
	"time"

	"github.com/roost/roost/proto/apierr"
	v1 "github.com/roost/roost/proto/roost/v1"
)

// HoldFolder has an object for each backup under way, on any server. It says when the hold runs out.
const HoldFolder = "_holds"

// holdTTL is how long a hold outlasts a server that dies. Half of it is left for clocks that differ.
const holdTTL = 4 * time.Minute

// ErrHeld is the error of a removal while a backup is under way.
var ErrHeld = apierr.New(v1.Error_UNAVAILABLE, "nothing is erased from the snapshot store while a backup is under way")

// Hold calls work, during which a HoldAware store erases nothing, unless the log had released it before.
// If the hold cannot be renewed, work's context ends and Hold returns an error.
func Hold(ctx context.Context, store Store, work func(context.Context) error) error {
	key := HoldFolder + "/" + rand.Text()
	held, end := context.WithCancelCause(ctx)
	defer end(nil)
	lapsed := errors.New("the snapshot store could not be held against erasure")
	lapse := time.AfterFunc(holdTTL/2, func() { end(lapsed) })
	defer lapse.Stop()
	renew := func() error {
		now := time.Now()
		err := Write(held, store, key, []byte(now.Add(holdTTL).UTC().Format(time.RFC3339)))
		if err == nil {
			lapse.Reset(time.Until(now.Add(holdTTL / 2)))
		}
		return err
	}
	if err := renew(); err != nil {
		return fmt.Errorf("hold the snapshot store: %w", err)
	}
	renewing := make(chan struct{})
	go func() {
		defer close(renewing)
		for tick := time.Tick(holdTTL / 16); ; {
			select {
			case <-held.Done():
				return
			case <-tick:
				_ = renew() // the next try may do
			}
		}
	}()
	err := work(held)
	end(nil)
	<-renewing
	releasing, cancel := context.WithTimeout(context.WithoutCancel(ctx), 5*time.Second)
	defer cancel()
	_ = store.Remove(releasing, key) // otherwise it expires
	if errors.Is(context.Cause(held), lapsed) {
		return lapsed
	}
	return err
}

// HoldAware is a store whose removals return ErrHeld during a Hold.
type HoldAware struct{ Store }

// Remove implements Store.
func (h HoldAware) Remove(ctx context.Context, key string) error {
	if err := h.check(ctx); err != nil {
		return err
	}
	return h.Store.Remove(ctx, key)
}

// RemoveFolder implements Store.
func (h HoldAware) RemoveFolder(ctx context.Context, folder string) error {
	if err := h.check(ctx); err != nil {
		return err
	}
	return h.Store.RemoveFolder(ctx, folder)
}

// check returns ErrHeld if there is a hold, and removes those that have expired.
func (h HoldAware) check(ctx context.Context) error {
	const maxHoldBytes = 64
	return h.Walk(ctx, HoldFolder, func(info Info) error {
		text, err := Read(ctx, h, info.Key, maxHoldBytes)
		if errors.Is(err, fs.ErrNotExist) {
			return nil
		}
		if err != nil && !errors.Is(err, ErrTooLarge) {
			return err
		}
		if until, _ := time.Parse(time.RFC3339, string(text)); time.Now().Before(until) {
			return ErrHeld
		}
		return h.Store.Remove(ctx, info.Key)
	})
}

// UnlessHeld ignores ErrHeld, for a removal that the sweeper will repeat later.
func UnlessHeld(err error) error {
	if errors.Is(err, ErrHeld) {
		return nil
	}
	return err
}
