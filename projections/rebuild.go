package projections

import (
	"context"
	"errors"
	"os"

	"github.com/roost/roost/events"
)

// Rebuild makes the views anew from the whole log. They must not be open. The
// old ones are replaced only once the new ones are complete.
func Rebuild(ctx context.Context, config Config) (events.Head, error) {
	fresh, err := openScratch(config)
	if err != nil {
		return events.Head{}, err
	}
	defer func() { _ = config.fs().RemoveAll(fresh.config.Dir) }() // the next scratch store clears it too
	if err := errors.Join(fresh.CatchUp(ctx), fresh.Close()); err != nil {
		return events.Head{}, err
	}
	// A crash between the renames leaves no views, which the next start rebuilds.
	old := config.Dir + ".old"
	if err := config.fs().RemoveAll(old); err != nil {
		return events.Head{}, err
	}
	if err := config.fs().Rename(config.Dir, old); err != nil && !errors.Is(err, os.ErrNotExist) {
		return events.Head{}, err
	}
	if err := config.fs().Rename(fresh.config.Dir, config.Dir); err != nil {
		return events.Head{}, err
	}
	return fresh.Head(), config.fs().RemoveAll(old)
}

// openScratch opens empty views beside the real ones.
func openScratch(config Config) (*Store, error) {
	config.Dir += ".scratch"
	if err := config.fs().RemoveAll(config.Dir); err != nil {
		return nil, err
	}
	return open(config)
}
