package server

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"
)

// shutdownMargin is what a shutdown gets beyond --shutdown-timeout. It outlasts the default --log-patience.
const shutdownMargin = 90 * time.Second

// teardown undoes a start, last step first.
type teardown []func() error

func (t *teardown) add(undo func() error) { *t = append(*t, undo) }

// addFunc is add for a step that cannot fail.
func (t *teardown) addFunc(undo func()) {
	t.add(func() error {
		undo()
		return nil
	})
}

// run adds its errors to *err, so that it can be deferred.
func (t *teardown) run(err *error) {
	for _, undo := range slices.Backward(*t) {
		*err = errors.Join(*err, undo())
	}
}

// unlessStalled returns what serve does, but waits for at most limit once serving has ended.
// A write to a full or hung disk cannot be cancelled, and to exit during it is as safe as a crash.
func unlessStalled(serving context.Context, limit time.Duration, serve func() error) error {
	ended := make(chan error, 1)
	go func() { ended <- serve() }()
	select {
	case err := <-ended:
		return err
	case <-serving.Done():
	}
	select {
	case err := <-ended:
		return err
	case <-time.After(limit):
		return fmt.Errorf("the shutdown has not ended after %s, as on a full or hung disk; the next start recovers as from a crash", limit)
	}
}
