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

// holdLife is how long a hold outlasts a server that dies. Half of it is left for clocks that differ.
const holdLife = 4 * time.Minute

// ErrHeld is the error of a removal while a backup is under way.
var ErrHeld = apierr.New(v1.Error_UNAVAILABLE, "nothing is erased from the snapshot store while a backup is under way")

// Hold calls work, during which no Heedful store erases anything that the log has not let go
// of before. If the hold cannot be kept up, work's context ends and so does Hold, with an error.
func Hold(ctx context.Context, store Store, work func(context.Context) error) error {
	key := HoldFolder + "/" + rand.Text()
	held, end := context.WithCancelCause(ctx)
	defer end(nil)
	lapsed := errors.New("the snapshot store could not be held against erasure")
	lapse := time.AfterFunc(holdLife/2, func() { end(lapsed) })
	defer lapse.Stop()
	renew := func() error {
		now := time.Now()
		err := Write(held, store, key, []byte(now.Add(holdLife).UTC().Format(time.RFC3339)))
		if err == nil {
			lapse.Reset(time.Until(now.Add(holdLife / 2)))
		}
		return err
	}
	if err := renew(); err != nil {
		return fmt.Errorf("hold the snapshot store: %w", err)
	}
	renewing := make(chan struct{})
	go func() {
		defer close(renewing)
		for tick := time.Tick(holdLife / 16); ; {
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
	_ = store.Remove(releasing, key) // it runs out
	if errors.Is(context.Cause(held), lapsed) {
		return lapsed
	}
	return err
}

// Heedful is a store whose removals return ErrHeld during a Hold.
type Heedful struct{ Store }

// Remove implements Store.
func (h Heedful) Remove(ctx context.Context, key string) error {
	if err := h.check(ctx); err != nil {
		return err
	}
	return h.Store.Remove(ctx, key)
}

// RemoveFolder implements Store.
func (h Heedful) RemoveFolder(ctx context.Context, folder string) error {
	if err := h.check(ctx); err != nil {
		return err
	}
	return h.Store.RemoveFolder(ctx, folder)
}

func (h Heedful) check(ctx context.Context) error {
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

// UnlessHeld is for a removal that the sweeper makes up for.
func UnlessHeld(err error) error {
	if errors.Is(err, ErrHeld) {
		return nil
	}
	return err
}
