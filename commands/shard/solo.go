package shard

import (
	"context"
	"errors"
	"fmt"
	"sync"
	"time"

	"go.uber.org/zap"
	"google.golang.org/protobuf/types/known/timestamppb"

	"github.com/roost/roost/events"
	"github.com/roost/roost/projections"
	v1 "github.com/roost/roost/proto/roost/v1"
	"github.com/roost/roost/proto/sys/waits"
)

// SoloConfig is what Solo works with.
type SoloConfig struct {
	// Name is the server's in its status.
	Name  string
	Store *projections.Store
	// Describe fills in what only the server knows of itself.
	Describe func(*v1.ServerStatus)
	Logger   *zap.Logger
}

// Solo is the Elector and the Membership of a cluster of one. The lock on the data directory keeps
// every rival out, so it sends no message and stores nothing.
type Solo struct {
	config   SoloConfig
	opened   chan struct{}
	openOnce sync.Once
}

// NewSolo returns the elector of a server without peers.
func NewSolo(config SoloConfig) *Solo { return &Solo{config: config, opened: make(chan struct{})} }

// CanFailOver implements Elector.
func (*Solo) CanFailOver() bool { return false }

// AwaitElection implements Elector. The server is elected as soon as it has replayed its log.
func (s *Solo) AwaitElection(ctx context.Context) error {
	store := s.config.Store
	began, stored := time.Now(), store.Head()
	if err := store.CatchUp(ctx); err != nil {
		return fmt.Errorf("replay the log: %w", err)
	}
	if replayed := store.Head().Position - stored.Position; replayed > 0 {
		s.config.Logger.Info("replayed the log", zap.Uint64("events", replayed), zap.Duration("took", time.Since(began)))
	}
	return nil
}

// AwaitDeposal implements Elector.
func (*Solo) AwaitDeposal(ctx context.Context) { <-ctx.Done() }

// StepDown implements Elector.
func (*Solo) StepDown() {}

// Retire implements Elector.
func (*Solo) Retire(context.Context) {}

// RecordLeadership implements Elector.
func (s *Solo) RecordLeadership(context.Context) (LeadershipRecord, error) { return s, nil }

// Confirm implements LeadershipRecord.
func (*Solo) Confirm(context.Context) error { return nil }

// Announce implements Elector.
func (s *Solo) Announce(term *Term) {
	if term != nil && term.IsOpen() {
		s.openOnce.Do(func() { close(s.opened) })
	}
}

// Broadcast implements Elector.
func (*Solo) Broadcast(events.Sealed) {}

// ApplyCommits implements Elector.
func (*Solo) ApplyCommits(context.Context) error { return nil }

// ForwardCommands implements Elector. Commands stay queued until the server leads.
func (*Solo) ForwardCommands(context.Context) {}

// AskLeader implements Elector.
func (*Solo) AskLeader(context.Context) (uint64, error) { return 0, errors.ErrUnsupported }

// Status implements Membership.
func (s *Solo) Status() *v1.Status {
	name, head := s.config.Name, s.config.Store.Head()
	own := &v1.ServerStatus{Name: name, Role: v1.ServerStatus_WRITER, Position: head.Position, HeardTime: timestamppb.Now()}
	s.config.Describe(own)
	return &v1.Status{Server: name, Writer: name, Epoch: head.Epoch, Servers: []*v1.ServerStatus{own}}
}

// LeaderSilence implements Membership.
func (*Solo) LeaderSilence() time.Duration { return 0 }

// IsOpen implements Membership.
func (s *Solo) IsOpen() bool { return waits.IsClosed(s.opened) }

// AwaitReady implements Membership.
func (s *Solo) AwaitReady(ctx context.Context) error {
	select {
	case <-s.opened:
		return nil
	case <-ctx.Done():
		return ctx.Err()
	}
}

// AwaitForwarded implements Membership.
func (*Solo) AwaitForwarded(context.Context) {}
