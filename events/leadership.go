package events

import (
	"context"
	"errors"
	"fmt"

	"github.com/nats-io/nats.go/jetstream"
)

// ErrSuperseded means that another server leads, or is about to.
var ErrSuperseded = errors.New("another server has recorded that it leads")

// LeadershipRecord is a server's statement that it will take over the log. A server catches up, stores its record,
// and only then appends at the end that it found. So while a record is the newest, no later leader has appended.
//
// The records have a stream of their own, which keeps only the last record and the last confirmation.
// That lets a leader ask a majority whether it still leads, without the log growing with every read.
type LeadershipRecord struct {
	log      *Log
	sequence uint64
}

// OpenLeadership makes the stream of leadership records, if the cluster has none. A single server needs none.
func (l *Log) OpenLeadership(ctx context.Context) error {
	ctx, cancel := context.WithTimeout(ctx, l.timeout)
	defer cancel()
	_, err := l.js.Stream(ctx, l.names.LeadershipStream)
	if errors.Is(err, jetstream.ErrStreamNotFound) {
		_, err = l.js.CreateStream(ctx, jetstream.StreamConfig{
			Name:              l.names.LeadershipStream,
			Subjects:          []string{l.names.RecordSubject, l.names.ConfirmSubject},
			Replicas:          l.replication.Copies,
			MaxMsgsPerSubject: 1,
			DenyDelete:        true,
			DenyPurge:         true,
		})
	}
	return err
}

// RecordLeadership stores a record that supersedes all earlier ones.
func (l *Log) RecordLeadership(ctx context.Context, server string) (LeadershipRecord, error) {
	ack, err := l.js.Publish(ctx, l.names.RecordSubject, []byte(server), jetstream.WithRetryAttempts(0))
	if err != nil {
		return LeadershipRecord{}, fmt.Errorf("record that this server leads: %w", err)
	}
	return LeadershipRecord{log: l, sequence: ack.Sequence}, nil
}

// Confirm returns nil if the record was still the newest at some moment after the call, and ErrSuperseded if it is not.
func (r LeadershipRecord) Confirm(ctx context.Context) error {
	names := r.log.names
	stillNewest := jetstream.WithExpectLastSequenceForSubject(r.sequence, names.RecordSubject)
	_, err := r.log.js.Publish(ctx, names.ConfirmSubject, nil, stillNewest, jetstream.WithRetryAttempts(0))
	if isWrongLastSequence(err) {
		return ErrSuperseded
	}
	return err
}
