package commands

import (
	"bytes"
	"context"
	"fmt"
	"time"

	"github.com/google/uuid"
	"google.golang.org/protobuf/proto"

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
	// A batch of up to this many commands stays open for as long as more are queued.
	minSplitBatch = 24
	// A commit refreshes at most this many dirty objects. Their kind's controller refreshes the rest.
	maxBatchRefreshes = 256
)

// batch is the commands of one commit, each decided against the views and the events of those before it.
type batch struct {
	registry Registry
	txn      *projections.Txn
	commit   *v1.Commit
	commands []*command

	now      time.Time
	skew     clock.Skew
	upSince  time.Time
	waitlist *waitlist

	// These two are from the writer's Config, and may be nil.
	checkDisk     func(newWork bool) error
	diskShortfall func(wantedBytes uint64) (leftBytes uint64, short bool)

	receipts     map[receiptKey]*v1.Receipt
	receiptBytes int
}

func (b *batch) full() bool {
	return len(b.commands) >= maxBatchCommands || b.txn.Size()+b.receiptBytes >= maxBatchBytes || b.txn.Err() != nil
}

func (b *batch) state() views.State { return views.State{Rows: b.txn} }

func (b *batch) stamp(ref kinds.Ref) decision.Stamp {
	return decision.Stamp{Ref: ref, Time: b.now, Skew: b.skew, RestoreFence: b.txn.RestoreFence(), UpSince: b.upSince}
}

// add decides a command and sets its result, or leaves it in the waitlist. An error leaves the batch unusable.
func (b *batch) add(ctx context.Context, c *command) error {
	stamp := b.stamp(c.ref)
	stamp.Queue = b.waitlist.enter(c)
	before := b.txn.Position()
	var (
		outcome decision.Outcome
		err     error
	)
	if !c.rejected {
		c.result, c.repeated = b.findReceipt(ctx, c)
	}
	if !c.rejected && !c.repeated {
		outcome, err = b.decide(c, stamp)
	}
	if err == nil && outcome.DecideAgain {
		outcome, err = b.decide(c, stamp)
	}
	unserved := err == nil && outcome.Unserved != nil
	if unserved && stamp.Queue.WillWait {
		b.waitlist.hold(c)
	} else {
		b.waitlist.leave(c, unserved)
		b.commands = append(b.commands, c)
	}
	if b.txn.Position() > before {
		b.waitlist.notify(c.ref, b.txn.GrownIndexes())
	}
	return err
}

// decide runs one decision, applies its events and sets the command's result.
// A refusal is a result. An error means that the events could not be applied.
func (b *batch) decide(c *command, stamp decision.Stamp) (decision.Outcome, error) {
	stamp.Seed = uuid.New()
	stamp.Position = b.txn.Position()
	stamp.ByTenant = c.caller.Tenant() != ""

	outcome, refusal := c.decide(b.state(), stamp)
	if refusal == nil && len(outcome.Facts) > 0 {
		refusal = b.checkDiskFor(c)
	}
	var (
		events  []*v1.Event
		details []byte
	)
	if refusal == nil {
		events, refusal = b.toEvents(c.envelope, stamp, outcome.Facts)
	}
	if refusal == nil && outcome.Details != nil {
		details, refusal = codec.Marshal(outcome.Details)
	}
	if refusal != nil {
		c.result = result{err: refusal}
		return decision.Outcome{}, nil //nolint:nilerr // a refusal is the command's result, and leaves the batch usable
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
	after.Position = b.txn.Position()
	for _, shown := range outcome.Shown {
		field := c.kind.ReplyType().Descriptor().Fields().ByName(shown.Field)
		details = codec.AppendField(details, field.Number(), b.txn.Wire(shown.Ref))
	}
	c.result = result{after: after, details: details, err: outcome.Unserved}
	b.commit.Events = append(b.commit.Events, events...)
	if outcome.Unserved == nil {
		b.addReceipt(c)
	}
	return outcome, nil
}

// checkDiskFor refuses a command's events if the disk is too full for them, or its tenant has more than a fair share of it.
func (b *batch) checkDiskFor(c *command) error {
	newWork := c.isNewWork()
	if b.checkDisk != nil {
		if err := b.checkDisk(newWork); err != nil {
			return err
		}
	}
	if b.diskShortfall != nil && newWork && c.ref.Tenant != "" {
		return rules.WithinDiskShare(b.state(), c.ref.Tenant, b.diskShortfall)
	}
	return nil
}

// toEvents puts a decision's facts in the form in which they are logged.
func (b *batch) toEvents(e envelope, stamp decision.Stamp, facts []decision.Fact) ([]*v1.Event, error) {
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
			Time: b.commit.GetTime(), Principal: string(e.principal), CommandId: e.id, Traceparent: e.traceparent, Further: i > 0,
		}
	}
	if len(events) > maxDecisionEvents || size > maxDecisionBytes {
		return nil, apierr.New(v1.Error_INVALID_ARGUMENT,
			"the command is too large: it would log %d bytes in %d events, and the limits are %d and %d",
			size, len(events), maxDecisionBytes, maxDecisionEvents)
	}
	return events, nil
}

// decideAsSystem adds the events of a decision that the writer takes by itself, with no request and no reply.
func (b *batch) decideAsSystem(kind *Kind, ref kinds.Ref, decide decision.Hook) error {
	verb := &decision.Verb{Internal: true, Decide: func(s views.State, stamp decision.Stamp, _ proto.Message) (decision.Outcome, error) {
		return decide(s, stamp), nil
	}}
	_, err := b.decide(systemCommand(kind, verb, ref, nil), b.stamp(ref))
	return err
}

// refreshDirty ends a batch by refreshing the objects that its events have marked dirty.
// So an object that sums up others changes in the same commit as they do.
func (b *batch) refreshDirty() error {
	for i := 0; i < maxBatchRefreshes && b.txn.Size() < 2*maxBatchBytes && b.txn.Err() == nil; i++ {
		ref, found := b.txn.NextDirty()
		if !found {
			break
		}
		kind := b.registry.kind(ref.Kind)
		if err := b.decideAsSystem(kind, ref, kind.Refresh); err != nil {
			return err
		}
	}
	return b.txn.Err()
}

// receiptKey names a receipt: the stored reply to a command with an id, which its retries get.
type receiptKey struct {
	owner string
	id    string
}

// receiptKey has the token's uid, since an earlier token of the same name may have been another tenant's.
func (c *command) receiptKey() receiptKey {
	if uid := c.caller.TokenUID(); uid != "" {
		return receiptKey{string(c.principal) + "/" + uid, c.id}
	}
	return receiptKey{string(c.principal), c.id}
}

// findReceipt reports whether the command's id gives it a result without a decision.
func (b *batch) findReceipt(ctx context.Context, c *command) (result, bool) {
	if c.id == "" {
		return result{}, false
	}
	key := c.receiptKey()
	receipt := b.receipts[key]
	if receipt == nil {
		var err error
		receipt, err = b.txn.Receipt(ctx, key.owner, c.id)
		if receipt == nil {
			return result{err: err}, err != nil
		}
	}
	if !bytes.Equal(receipt.GetBodyHash(), c.bodyHash) {
		const format = "%s was used for a different command; give each command its own id"
		return result{err: apierr.Invalid(subjects.HeaderCommandID, format, apierr.Quote(c.id))}, true
	}
	after := projections.Applied{Position: receipt.GetPosition(), Ref: c.ref, Wire: receipt.GetObject(), Deleted: receipt.GetDeleted()}
	return result{after: after, details: receipt.GetDetails()}, true
}

func (b *batch) addReceipt(c *command) {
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
