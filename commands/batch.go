package commands

import (
	"bytes"
	"context"
	"fmt"
	"time"

	"github.com/google/uuid"

	"github.com/roost/roost/commands/decision"
	"github.com/roost/roost/commands/decision/rules"
	"github.com/roost/roost/projections"
	"github.com/roost/roost/projections/views"
	"github.com/roost/roost/proto/apierr"
	"github.com/roost/roost/proto/codec"
	"github.com/roost/roost/proto/kinds"
	v1 "github.com/roost/roost/proto/roost/v1"
	"github.com/roost/roost/proto/subjects"
	"github.com/roost/roost/proto/sys/clock"
)

const (
	// One decision yields at most this much.
	maxDecisionEvents = 1000
	maxDecisionBytes  = 512 << 10
	// A batch is closed once it has this much.
	maxBatchCommands = 1024
	maxBatchBytes    = 1 << 20
	// Up to this many it is left open for as long as commands follow.
	minSplitBatch = 24
)

// batch is the commands of one commit, each decided against the views and the
// events of those before it.
type batch struct {
	txn      *projections.Txn
	commit   *v1.Commit
	now      time.Time
	skew     clock.Skew
	since    time.Time
	waitlist *waitlist
	room     func(newWork bool) error
	commands []*command

	shortOfRoom func(wantedBytes uint64) (leftBytes uint64, short bool)

	receipts     map[receiptKey]*v1.Receipt
	receiptBytes int
}

type receiptKey struct {
	owner string
	id    string
}

func (b *batch) full() bool {
	return len(b.commands) >= maxBatchCommands || b.txn.Size()+b.receiptBytes >= maxBatchBytes || b.txn.Err() != nil
}

// add decides a command and sets its result, or leaves it in the waitlist. An error leaves the batch unusable.
func (b *batch) add(ctx context.Context, c *command) error {
	stamp := decision.Stamp{Ref: c.ref, Time: b.now, Skew: b.skew, Floor: b.txn.Floor(), Since: b.since, Place: b.waitlist.enter(c)}
	before := b.txn.Position()
	var (
		outcome decision.Outcome
		err     error
	)
	if !c.dismissed {
		c.result, c.repeated = b.recall(ctx, c)
	}
	if !c.dismissed && !c.repeated {
		outcome, err = b.decide(c, stamp)
	}
	if err == nil && outcome.Again {
		outcome, err = b.decide(c, stamp)
	}
	unserved := err == nil && outcome.Unserved != nil
	if unserved && stamp.Place.Patient {
		b.waitlist.hold(c)
	} else {
		b.waitlist.leave(c, unserved)
		b.commands = append(b.commands, c)
	}
	if b.txn.Position() > before {
		b.waitlist.stir(c.ref, b.txn.Joined())
	}
	return err
}

// decide records what one decision yields.
func (b *batch) decide(c *command, stamp decision.Stamp) (decision.Outcome, error) {
	stamp.Seed, stamp.Position, stamp.ByTenant = uuid.New(), b.txn.Position(), c.caller.Tenant() != ""
	var outcome decision.Outcome
	state := views.State{Rows: b.txn}
	err := c.permitted(state)
	if err == nil {
		err = c.checkUID(state)
	}
	if err == nil {
		outcome, err = c.rules.Decide(state, stamp, c.withImagesMarked(state, stamp))
	}
	if err == nil {
		outcome, err = c.withinQuotas(state, outcome)
	}
	if err == nil && b.room != nil && len(outcome.Facts) > 0 {
		err = b.room(c.isNewWork())
	}
	if err == nil && b.shortOfRoom != nil && len(outcome.Facts) > 0 && c.isNewWork() && c.ref.Tenant != "" {
		err = rules.WithinDiskShare(state, c.ref.Tenant, b.shortOfRoom)
	}
	var events []*v1.Event
	if err == nil {
		events, err = b.envelop(c, stamp, outcome.Facts)
	}
	c.result = result{err: outcome.Unserved}
	if err == nil && outcome.Details != nil {
		c.result.details, err = codec.Marshal(outcome.Details)
	}
	if err != nil {
		c.result = result{err: err}
		return decision.Outcome{}, nil //nolint:nilerr // a refusal is the command's result, not the batch's fault
	}

	after := projections.Applied{Ref: c.ref, Wire: b.txn.Wire(c.ref)}
	for i, fact := range outcome.Facts {
		applied, err := b.txn.Record(events[i], fact.Event)
		if err != nil {
			return outcome, err
		}
		if fact.Ref == c.ref {
			after = applied
		}
	}
	for _, shown := range outcome.Shown {
		field := c.kind.ReplyType().Descriptor().Fields().ByName(shown.Field)
		c.result.details = codec.AppendField(c.result.details, field.Number(), b.txn.Wire(shown.Ref))
	}
	after.Position = b.txn.Position()
	c.result.after = after
	b.commit.Events = append(b.commit.Events, events...)
	if outcome.Unserved == nil {
		b.remember(c)
	}
	return outcome, nil
}

func (b *batch) envelop(c *command, stamp decision.Stamp, facts []decision.Fact) ([]*v1.Event, error) {
	events, size := make([]*v1.Event, len(facts)), 0
	for i, fact := range facts {
		eventType := kinds.TypeOf(fact.Event)
		schema, known := kinds.Events()[eventType]
		if !known {
			return nil, fmt.Errorf("%s has no schema_version, so it is not an event", eventType)
		}
		payload, err := codec.Marshal(fact.Event)
		if err != nil {
			return nil, err
		}
		size += len(payload)
		events[i] = &v1.Event{
			Type: string(eventType), SchemaVersion: schema.Version, Payload: payload,
			Tenant: fact.Ref.Tenant, Kind: string(fact.Ref.Kind), Name: fact.Ref.Name, Uid: stamp.UID(fact.Ref),
			Time: b.commit.GetTime(), Principal: string(c.principal), CommandId: c.id, Traceparent: c.traceparent, Further: i > 0,
		}
	}
	if len(events) > maxDecisionEvents || size > maxDecisionBytes {
		return nil, apierr.New(v1.Error_INVALID_ARGUMENT, "the command is too large: it would log %d bytes in %d events, and the limits are %d and %d",
			size, len(events), maxDecisionBytes, maxDecisionEvents)
	}
	return events, nil
}

// receiptKey keeps a token from the replies to an earlier one of its name, which may have been another tenant's.
func (c *command) receiptKey() receiptKey {
	if uid := c.caller.TokenUID(); uid != "" {
		return receiptKey{string(c.principal) + "/" + uid, c.id}
	}
	return receiptKey{string(c.principal), c.id}
}

// recall reports whether the command's id settles it, and how.
func (b *batch) recall(ctx context.Context, c *command) (result, bool) {
	if c.id == "" {
		return result{}, false
	}
	key := c.receiptKey()
	receipt := b.receipts[key]
	if receipt == nil {
		var err error
		if receipt, err = b.txn.Receipt(ctx, key.owner, c.id); receipt == nil {
			return result{err: err}, err != nil
		}
	}
	if !bytes.Equal(receipt.GetBodyHash(), c.bodyHash) {
		return result{err: apierr.Invalid(subjects.HeaderCommandID, "%s was used for a different command; give each command its own id", apierr.Quote(c.id))}, true
	}
	after := projections.Applied{Position: receipt.GetPosition(), Ref: c.ref, Wire: receipt.GetObject(), Deleted: receipt.GetDeleted()}
	return result{after: after, details: receipt.GetDetails()}, true
}

func (b *batch) remember(c *command) {
	if c.id == "" {
		return
	}
	after, key := c.result.after, c.receiptKey()
	receipt := &v1.Receipt{
		Principal: key.owner, CommandId: c.id, BodyHash: c.bodyHash,
		Position: after.Position, Object: after.Wire, Deleted: after.Deleted, Details: c.result.details,
	}
	if b.receipts == nil {
		b.receipts = map[receiptKey]*v1.Receipt{}
	}
	b.receipts[key] = receipt
	b.receiptBytes += len(after.Wire) + len(c.result.details)
	b.commit.Receipts = append(b.commit.Receipts, receipt)
}
