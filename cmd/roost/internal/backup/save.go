package backup

import (
	"context"
	"errors"
	"fmt"
	"time"

	"go.uber.org/zap"
	"golang.org/x/sync/errgroup"
	"google.golang.org/protobuf/types/known/durationpb"

	"github.com/roost/roost/commands"
	"github.com/roost/roost/projections"
	"github.com/roost/roost/projections/views"
	"github.com/roost/roost/proto/apierr"
	"github.com/roost/roost/proto/kinds"
	v1 "github.com/roost/roost/proto/roost/v1"
	"github.com/roost/roost/proto/subjects"
)

// DefaultSaveWait is how long saving all actors may take, unless the caller says otherwise.
const DefaultSaveWait = 10 * time.Minute

// maxConcurrentSaves bounds how many actors are frozen for a backup at one time.
const maxConcurrentSaves = 16

// Saver saves the actors of a running server.
type Saver struct {
	Store  *projections.Store
	Sender commands.Sender
	Logger *zap.Logger
}

// SaveActors takes a snapshot of each actor that has unsaved data, and returns within wait.
// An actor that cannot be saved is no error, and is in the result.
func (s Saver) SaveActors(ctx context.Context, wait time.Duration) (*Saves, error) {
	var actors []kinds.Ref
	if err := s.Store.Read(func(state views.State) { actors = withUnsavedData(state) }); err != nil {
		return nil, err
	}
	saves := &Saves{Began: s.Store.Head().Time}
	saving, cancel := context.WithTimeout(ctx, wait)
	defer cancel()
	failures := make([]error, len(actors))
	var group errgroup.Group
	group.SetLimit(maxConcurrentSaves)
	for i, actor := range actors {
		group.Go(func() error {
			failures[i] = s.save(saving, actor)
			return nil
		})
	}
	if err := errors.Join(group.Wait(), ctx.Err()); err != nil {
		return nil, err
	}
	for i, failure := range failures {
		if failure == nil {
			continue
		}
		reason := apierr.From(failure).GetMessage()
		if errors.Is(failure, context.DeadlineExceeded) {
			reason = fmt.Sprintf("it was not saved within the wait of %s", wait)
		}
		s.Logger.Warn("an actor could not be saved for a backup", zap.Stringer("actor", actors[i]), zap.String("reason", reason))
		saves.Unsaved.Add(actors[i], reason)
	}
	return saves, nil
}

// save needs a ctx with a deadline. It returns nil also if the actor's unsaved data was dropped
// meanwhile, as by a delete or a revert.
func (s Saver) save(ctx context.Context, actor kinds.Ref) error {
	deadline, _ := ctx.Deadline()
	wait, failure := time.Until(deadline), context.DeadlineExceeded
	// Without a wait the command would succeed before the snapshot is taken.
	if wait > 0 {
		failure = s.Sender.Send(ctx, actor.Tenant, kinds.Actor, subjects.Snapshot,
			&v1.SnapshotActorRequest{Name: actor.Name, Wait: durationpb.New(wait), Automatic: true})
	}
	if failure == nil {
		return nil
	}
	err := s.Store.Read(func(state views.State) {
		if !hasUnsavedData(state.Actor(actor.Tenant, actor.Name)) {
			failure = nil
		}
	})
	return errors.Join(failure, err)
}

// withUnsavedData reads no sleeping actor, of which there may be millions.
func withUnsavedData(state views.State) (actors []kinds.Ref) {
	onWorkers := []v1.Actor_State{
		v1.Actor_RUNNING, v1.Actor_RESUMING, v1.Actor_PAUSING, v1.Actor_PAUSED, v1.Actor_SUSPENDING, v1.Actor_CRASHED,
	}
	for _, in := range onWorkers {
		for _, ref := range state.Indexed(kinds.Actor, views.InState(in.String())) {
			if hasUnsavedData(state.Actor(ref.Tenant, ref.Name)) {
				actors = append(actors, ref)
			}
		}
	}
	return actors
}

// hasUnsavedData leaves out data that nobody wants: that of an actor which is being deleted, or only makes a golden snapshot.
func hasUnsavedData(actor *v1.Actor) bool {
	status := actor.GetStatus()
	return status.HasUnsavedWork() && !status.GetGolden() && status.GetState() != v1.Actor_DELETING
}
