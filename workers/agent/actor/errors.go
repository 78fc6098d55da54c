package actor

import (
	"context"
	"errors"
	"fmt"

	"github.com/roost/roost/proto/apierr"
	v1 "github.com/roost/roost/proto/roost/v1"
)

// errFetchTimeout marks a start that got no image, code or snapshot in time, as in an outage of a registry
// or of the snapshot store. That is not the program's doing, so the resume is abandoned and the actor does not crash.
var errFetchTimeout = errors.New("a fetch has timed out")

// errMovedDatabase marks memory that was restored, and must not go on.
var errMovedDatabase = errors.New(
	"its saved memory does not keep inode numbers, so SQLite would lose writes to a database that it has open")

// dataGone is the message for an actor whose worker lacks the unsaved work that the server says is there.
const dataGone = "the data directory with its unsaved work is gone from the worker; " +
	"bring that back or, to go on from its latest snapshot, revert the actor or resume it with `force`"

// programError is a failure that the template's author has to fix. The text goes on from "the program".
func programError(format string, args ...any) error {
	return apierr.New(v1.Error_FAILED_PRECONDITION, "the program %s", fmt.Sprintf(format, args...))
}

// startError has the text and the code of the error that users are shown, and lets errors.Is find a cause too.
type startError struct{ shown, cause error }

func (e startError) Error() string   { return e.shown.Error() }
func (e startError) Unwrap() []error { return []error{e.shown, e.cause} }

// markFetchTimeout returns shown, marked with errFetchTimeout if its cause is a timeout.
func markFetchTimeout(shown, cause error) error {
	if errors.Is(cause, context.DeadlineExceeded) {
		return startError{shown, errFetchTimeout}
	}
	return shown
}

// snapshotError says which step of a save or a restore has failed.
func (m *Manager) snapshotError(step string, err error) error {
	if errors.Is(err, context.DeadlineExceeded) {
		// Not DEADLINE_EXCEEDED, which tells a caller that the work goes on.
		return apierr.New(v1.Error_INTERNAL, "%s took more than %s", step, m.config.Timeouts.Snapshot)
	}
	return fmt.Errorf("%s failed: %w", step, err)
}
