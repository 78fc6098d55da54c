package events

import (
	"context"
	"errors"
	"fmt"

	"github.com/nats-io/nats.go/jetstream"
)

// ClaimStream holds a cluster's last claim and last confirmation. It lets a writer ask a
// majority whether it still is the writer, without the log growing with every read.
const ClaimStream = "ROOST_CLAIM"

const (
	claimSubject   = "roost.claim.made"
	confirmSubject = "roost.claim.confirmed"
)

// ErrOutclaimed means that another server is about to be the writer, or is.
var ErrOutclaimed = errors.New("another server has claimed the log")

// Claim is a server's word that it will take over the log. It catches up, then claims, and
// then appends at the end that it found. So while a claim is the last, no later writer has begun.
type Claim struct {
	js       jetstream.JetStream
	sequence uint64
}

// OpenClaims makes their stream, if the cluster has none.
func (l *Log) OpenClaims(ctx context.Context) error {
	ctx, cancel := context.WithTimeout(ctx, l.timeout)
	defer cancel()
	_, err := l.js.Stream(ctx, ClaimStream)
	if errors.Is(err, jetstream.ErrStreamNotFound) {
		_, err = l.js.CreateStream(ctx, jetstream.StreamConfig{
			Name: ClaimStream, Subjects: []string{claimSubject, confirmSubject}, Replicas: l.replication.Copies, MaxMsgsPerSubject: 1, DenyDelete: true, DenyPurge: true,
		})
	}
	return err
}

// Claim outranks all earlier ones.
func (l *Log) Claim(ctx context.Context, server string) (Claim, error) {
	ack, err := l.js.Publish(ctx, claimSubject, []byte(server), jetstream.WithRetryAttempts(0))
	if err != nil {
		return Claim{}, fmt.Errorf("claim the log: %w", err)
	}
	return Claim{js: l.js, sequence: ack.Sequence}, nil
}

// Confirm returns nil if the claim was still the last at some moment after the call.
func (c Claim) Confirm(ctx context.Context) error {
	_, err := c.js.Publish(ctx, confirmSubject, nil, jetstream.WithExpectLastSequenceForSubject(c.sequence, claimSubject), jetstream.WithRetryAttempts(0))
	if refusal, ok := errors.AsType[*jetstream.APIError](err); ok && refusal.ErrorCode == jetstream.JSErrCodeStreamWrongLastSequence {
		return ErrOutclaimed
	}
	return err
}
