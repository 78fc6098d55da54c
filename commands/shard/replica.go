package shard

import (
	"context"

	"github.com/roost/roost/commands"
	"github.com/roost/roost/events"
	"github.com/roost/roost/projections"
)

// replica is what a leader term does to this server's log, views and writer. The tests have one in memory.
type replica interface {
	// catchUp applies all that this server's copy of the log holds.
	catchUp(ctx context.Context) error
	// fence appends an empty commit of the next epoch at the end that catchUp found. Any earlier leader's
	// next append fails against it. It returns events.ErrFenced if another server has appended first.
	fence(ctx context.Context, peers commands.Peers) (epoch uint64, _ error)
	// write decides commands until ctx ends, or until handOver is closed and the commit under way is done.
	// What is queued stays, for the next leader.
	write(ctx context.Context, handOver <-chan struct{}) error
	// writeAndDrain decides commands until ctx ends, then those that are queued, and refuses all later ones.
	writeAndDrain(ctx context.Context) error
	// lastAttempted is the sequence of the last commit that this server has tried to append.
	lastAttempted() uint64
	// close refuses the queued commands, and all later ones.
	close()
}

type localReplica struct {
	log    *events.Log
	store  *projections.Store
	writer *commands.Writer
}

func (r localReplica) catchUp(ctx context.Context) error {
	end, err := r.log.End(ctx)
	if err != nil {
		return err
	}
	return r.store.Follow(ctx, end, nil)
}

func (r localReplica) fence(ctx context.Context, peers commands.Peers) (uint64, error) {
	err := r.writer.TakeOver(ctx, peers)
	return r.store.Head().Epoch, err
}

func (r localReplica) write(ctx context.Context, handOver <-chan struct{}) error {
	return r.writer.Lead(ctx, handOver)
}

func (r localReplica) writeAndDrain(ctx context.Context) error { return r.writer.Run(ctx) }
func (r localReplica) lastAttempted() uint64                   { return r.writer.LastAttempted() }
func (r localReplica) close()                                  { r.writer.Close() }
