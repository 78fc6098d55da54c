package commands

import (
	"context"
	"math"

	"github.com/google/uuid"
	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/types/known/timestamppb"

	"github.com/roost/roost/commands/access"
	"github.com/roost/roost/commands/decision"
	"github.com/roost/roost/projections"
	"github.com/roost/roost/projections/views"
	"github.com/roost/roost/proto/apierr"
	"github.com/roost/roost/proto/kinds"
	v1 "github.com/roost/roost/proto/roost/v1"
	"github.com/roost/roost/proto/subjects"
)

const (
	maxRehearsalRefusals = 100
	// maxRehearsedBytes bounds the events and objects that a rehearsal holds.
	maxRehearsedBytes = 64 << 20
)

// step is a command of a rehearsal, with its body still to be decoded.
type step struct {
	*v1.RehearsalStep
	decode func(proto.Message, *apierr.Faults) error
}

// rehearsal is a batch that is never stored.
type rehearsal struct {
	batch
	registry Registry
	caller   access.Caller
}

// rehearse decides commands as the writer would, but beside it, so that it holds up nobody.
func (w *Writer) rehearse(ctx context.Context, caller access.Caller, steps []step) (*v1.RehearsalReply, error) {
	if err := w.config.Store.Current(ctx); err != nil {
		return nil, err
	}
	reply := &v1.RehearsalReply{}
	return reply, w.config.Store.Sketch(func(txn *projections.Txn) error {
		now := w.config.Store.Now()
		r := rehearsal{batch: batch{txn: txn, now: now, since: now, commit: &v1.Commit{Time: timestamppb.New(now)}}, registry: w.config.Registry, caller: caller}
		reply.Position = txn.Position()
		for refusals := 0; len(reply.GetOutcomes()) < len(steps) && refusals < maxRehearsalRefusals; {
			done := len(reply.GetOutcomes())
			if ctx.Err() != nil || txn.Size() > maxRehearsedBytes {
				return apierr.New(v1.Error_RESOURCE_EXHAUSTED, "the rehearsal ran out of time or memory after %d of %d steps; send fewer at once", done, len(steps))
			}
			outcome, err := r.try(steps[done])
			if err != nil {
				return err
			}
			if reply.Outcomes = append(reply.Outcomes, outcome); outcome.GetError() != nil {
				refusals++
			}
		}
		return nil
	})
}

// try returns an error only if the rehearsal cannot go on.
func (r *rehearsal) try(s step) (*v1.RehearsalOutcome, error) {
	c, refusal := r.prepare(s)
	if refusal != nil {
		return &v1.RehearsalOutcome{Error: apierr.From(refusal)}, nil
	}
	if upload, err := r.assumeUpload(c, s.GetCodeBytes()); err != nil || upload.err != nil {
		return &v1.RehearsalOutcome{Error: apierr.From(upload.err)}, err
	}
	before := r.txn.Position()
	if _, err := r.decide(c, r.stamp(c.ref)); err != nil {
		return nil, err
	}
	outcome := &v1.RehearsalOutcome{Changes: r.txn.Position() > before, Error: apierr.From(c.result.err)}
	if !outcome.GetChanges() {
		return outcome, nil
	}
	return outcome, r.settle(c.ref)
}

func (r *rehearsal) stamp(ref kinds.Ref) decision.Stamp {
	return decision.Stamp{Ref: ref, Time: r.now, Since: r.since}
}

func (r *rehearsal) prepare(s step) (*command, error) {
	kind, err := kinds.Parse(s.GetKind())
	if err != nil {
		return nil, err
	}
	e := envelope{principal: Principal(r.caller.Principal()), caller: r.caller, tenant: subjects.TenantOf(s.GetTenant()), kind: kind, verb: subjects.Verb(s.GetVerb())}
	if err := r.caller.MaySend(e.tenant, e.kind, e.verb); err != nil {
		return nil, err
	}
	c, err := r.registry.prepare(e, s.decode)
	if err != nil {
		return nil, err
	}
	// A tenant that exists only here has no key to seal with.
	if secret, ok := c.request.(*v1.CreateSecretRequest); ok && secret.GetSealed() == nil {
		secret.Sealed = &v1.SealedValue{TenantUid: views.State{Rows: r.txn}.Tenant(e.tenant).GetMetadata().GetUid()}
	}
	return c, nil
}

// settle takes for granted the work of controllers that later commands depend on: that
// a tenant's provisioner succeeds, and that a deleted actor goes.
func (r *rehearsal) settle(ref kinds.Ref) error {
	switch object := r.txn.Get(ref).(type) {
	case *v1.Tenant:
		name := object.GetStatus().GetOperation()
		attempts := views.State{Rows: r.txn}.Operation(name).GetStatus().GetAttempts()
		// It is refused if no provisioner is at work.
		_, err := r.asServer(kinds.Operation.Ref("", name), subjects.Report, &v1.ReportOperationRequest{Name: name, Attempt: attempts + 1})
		return err
	case *v1.Actor:
		if object.GetStatus().GetState() == v1.Actor_DELETING {
			return r.assume(ref, &v1.ActorDeleted{})
		}
	}
	return nil
}

func (r *rehearsal) assume(ref kinds.Ref, event proto.Message) error {
	stamp := r.stamp(ref)
	stamp.Seed = uuid.New()
	events, err := r.envelop(&command{}, stamp, stamp.Record(event).Facts)
	if err == nil {
		_, err = r.txn.Record(events[0], event)
	}
	return err
}

// asServer decides a command of the server's own parts.
func (r *rehearsal) asServer(ref kinds.Ref, name subjects.Verb, request proto.Message) (result, error) {
	verb, err := r.registry.find(ref.Kind, name, true)
	if err != nil {
		return result{}, err
	}
	c := &command{envelope: envelope{caller: access.Admin(), kind: ref.Kind}, rules: verb, ref: ref, request: request}
	_, err = r.decide(c, r.stamp(ref))
	return c.result, err
}

// assumeUpload records the bundle that a template names, as its upload would. The result's error is the quota's, or the tenant's.
func (r *rehearsal) assumeUpload(c *command, size uint64) (result, error) {
	state := views.State{Rows: r.txn}
	template, _ := c.request.(*v1.CreateTemplateRequest)
	digest := template.GetSpec().GetCode().GetDigest()
	if size == 0 || digest == "" || c.permitted(state) != nil || state.Bundle(c.tenant, digest) != nil {
		return result{}, nil //nolint:nilerr // the command's own decision says that it is not permitted
	}
	ref := kinds.Snapshot.Ref(c.tenant, uuid.NewString())
	reserved, err := r.asServer(ref, subjects.Reserve, &v1.ReserveBundleRequest{Digest: digest, SizeBytes: min(size, math.MaxInt32)})
	if err != nil || reserved.err != nil {
		return reserved, err
	}
	return r.asServer(ref, subjects.Finish, &v1.FinishBundleRequest{Content: &v1.SnapshotContent{Scope: v1.SnapshotSpec_CODE, SizeBytes: min(size, math.MaxInt32)}})
}
