package commands

import (
	"cmp"
	"context"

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
	// A dry run ends after this many refused steps.
	maxDryRunRefusals = 100
	// maxDryRunBytes bounds the events and objects that a dry run holds.
	maxDryRunBytes = 64 << 20
)

// Step is a command of a dry run, with its request still to be decoded.
type Step struct {
	*v1.RehearsalStep
	Decode Decoder
}

// DryRun says what would become of commands. It decides them as the writer would, each after those before it,
// but in a scratch transaction and in the caller's goroutine, so that it holds up nobody.
func (w *Writer) DryRun(ctx context.Context, caller access.Caller, steps []Step) (*v1.RehearsalReply, error) {
	store := w.config.Store
	if err := store.Current(ctx); err != nil {
		return nil, err
	}
	reply := &v1.RehearsalReply{}
	return reply, store.Scratch(func(txn *projections.Txn) error {
		now := store.Now()
		run := &dryRun{caller: caller, batch: batch{
			registry: w.config.Registry, txn: txn, commit: &v1.Commit{Time: timestamppb.New(now)}, now: now, upSince: now,
		}}
		reply.Position = txn.Position()
		refusals := 0
		for done, step := range steps {
			if ctx.Err() != nil || txn.Size() > maxDryRunBytes {
				return apierr.New(v1.Error_RESOURCE_EXHAUSTED,
					"the dry run ran out of time or memory after %d of %d steps; send fewer at once", done, len(steps))
			}
			changes, refusal := run.try(step)
			if run.err != nil {
				return run.err
			}
			reply.Outcomes = append(reply.Outcomes, &v1.RehearsalOutcome{Changes: changes, Error: apierr.From(refusal)})
			if refusal != nil {
				refusals++
			}
			if refusals == maxDryRunRefusals {
				break
			}
		}
		return nil
	})
}

// dryRun is a batch that is never committed. It implements decision.DryRun.
type dryRun struct {
	batch
	caller access.Caller
	// err is set once events could not be applied, after which the dry run cannot go on.
	err error
}

// try reports whether a step would log events.
func (r *dryRun) try(step Step) (changes bool, refusal error) {
	c, err := r.prepare(step)
	if err != nil {
		return false, err
	}
	// A caller without the right gets no help from the hook, and the refusal from the decision.
	if c.hooks.BeforeDryRun != nil && c.authorize(r.state()) == nil {
		err := c.hooks.BeforeDryRun(r, decision.DryRunStep{Ref: c.ref, Request: c.request, CodeBytes: step.GetCodeBytes()})
		if err != nil {
			return false, err
		}
	}
	before := r.txn.Position()
	refusal = r.run(c)
	changes = r.txn.Position() > before
	if changes && c.hooks.AfterDryRun != nil {
		c.hooks.AfterDryRun(r, c.ref)
	}
	return changes, refusal
}

func (r *dryRun) prepare(step Step) (*command, error) {
	kind, err := kinds.Parse(step.GetKind())
	if err != nil {
		return nil, err
	}
	e := Request{Caller: r.caller, Tenant: subjects.TenantOf(step.GetTenant()), Kind: kind, Verb: subjects.Verb(step.GetVerb())}.envelope()
	if err := r.caller.MaySend(e.tenant, e.kind, e.verb); err != nil {
		return nil, err
	}
	return r.registry.prepare(e, step.Decode)
}

// run decides a command and returns its refusal.
func (r *dryRun) run(c *command) error {
	if r.err == nil {
		_, r.err = r.decide(c, r.stamp(c.ref))
	}
	return cmp.Or(r.err, c.result.err)
}

func (r *dryRun) State() views.State { return r.state() }

func (r *dryRun) Send(ref kinds.Ref, name subjects.Verb, request proto.Message) error {
	kind, verb, err := r.registry.find(ref.Kind, name, true)
	if err != nil {
		r.err = cmp.Or(r.err, err)
		return err
	}
	return r.run(systemCommand(kind, verb, ref, request))
}

func (r *dryRun) Record(ref kinds.Ref, event proto.Message) {
	if r.err == nil {
		record := func(_ views.State, stamp decision.Stamp) decision.Outcome { return stamp.Record(event) }
		r.err = r.decideAsSystem(r.registry.kind(ref.Kind), ref, record)
	}
}
