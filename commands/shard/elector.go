package shard

import (
	"context"
	"time"

	"github.com/roost/roost/events"
	v1 "github.com/roost/roost/proto/roost/v1"
)

// Elector tells a shard when to lead, and connects it to the other servers. It may be wrong for a while, so that
// two servers both lead. The log refuses the earlier one's appends, and the leadership record its reads.
type Elector interface {
	// CanFailOver reports whether any other server could ever lead.
	CanFailOver() bool
	// AwaitElection returns nil once this server is elected. After an error the server stops.
	AwaitElection(ctx context.Context) error
	// AwaitDeposal returns once this server is no longer the elected one, or ctx ends.
	AwaitDeposal(ctx context.Context)
	// StepDown asks for another server to be elected. It may have no effect.
	StepDown()
	// Retire tells the others that this server is stopping. It returns once one of them leads, or none can, or ctx ends.
	Retire(ctx context.Context)

	// RecordLeadership stores with a majority that this server is about to lead, which outdates all earlier records.
	RecordLeadership(ctx context.Context) (LeadershipRecord, error)
	// Announce tells the others that this server leads in a term, or with nil that it does not.
	Announce(term *Term)
	// Broadcast sends the followers a commit that the log holds.
	Broadcast(commit events.Sealed)

	// ApplyCommits applies the leader's commits to a follower's views, until ctx ends. After an error the server stops.
	ApplyCommits(ctx context.Context) error
	// ForwardCommands sends a follower's queued commands to the leader, until ctx ends.
	ForwardCommands(ctx context.Context)
	// AskLeader returns the Term.ReadIndex of the server that seems to lead.
	AskLeader(ctx context.Context) (sequence uint64, _ error)
}

// LeadershipRecord lets a leader ask a majority whether it still leads.
type LeadershipRecord interface {
	// Confirm returns nil if the record was still the newest at some moment after the call,
	// and events.ErrSuperseded if there is a newer one.
	Confirm(ctx context.Context) error
}

// Membership is what a server knows of all servers of its shard, itself included.
type Membership interface {
	// Status lists the servers, and says which of them leads.
	Status() *v1.Status
	// LeaderSilence is how long ago a leader was last heard.
	LeaderSilence() time.Duration
	// IsOpen reports whether any leader has been heard to call Term.Open.
	IsOpen() bool
	// AwaitReady returns nil once the shard is open and this server can serve callers, and an error once ctx ends.
	AwaitReady(ctx context.Context) error
	// AwaitForwarded returns once the commands that were forwarded have their answers, or ctx ends.
	AwaitForwarded(ctx context.Context)
}
