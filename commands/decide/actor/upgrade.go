package actor

import (
	"cmp"
	"fmt"
	"slices"
	"strings"
	"time"

	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/types/known/timestamppb"

	"github.com/roost/roost/commands/decide/placement"
	"github.com/roost/roost/commands/decision"
	"github.com/roost/roost/commands/decision/rules"
	"github.com/roost/roost/projections/views"
	"github.com/roost/roost/proto/apierr"
	"github.com/roost/roost/proto/kinds"
	v1 "github.com/roost/roost/proto/roost/v1"
	"github.com/roost/roost/proto/syntax/names"
)

// An upgrade is a restart with another template. Placement first has any unsaved data saved, so the new template
// always starts from a snapshot, and a start that fails has touched only a copy.

// restartSlotWait is the least time for which an actor that gave up its slot for a restart waits for another.
const restartSlotWait = time.Minute

// CheckTemplateName checks "NAME" or "TENANT/NAME".
func CheckTemplateName(path, template string, violations *apierr.Faults) {
	owner, name := v1.SplitTemplate("", template)
	if strings.Contains(template, "/") {
		violations.Check(path, names.Check(owner))
	}
	violations.Check(path, kinds.Template.CheckName(name))
}

// FindTemplate returns a template that a tenant's actors may run.
func FindTemplate(state views.State, tenant, template string) (*v1.Template, error) {
	return findTemplate(state, tenant, &v1.ActorSpec{Template: template})
}

// knownName returns a template's name as the actor already spells it, if it does. In tenant acme, "v1" and "acme/v1" are the
// same.
func (d decider) knownName(template string) string {
	ref := func(text string) kinds.Ref { return kinds.Template.Ref(v1.SplitTemplate(d.Ref.Tenant, text)) }
	upgrade := d.status.GetUpgrade()
	spellings := []string{d.actor.GetSpec().GetTemplate(), upgrade.GetPendingFrom(), upgrade.GetStarting(), upgrade.GetPreviousTemplate()}
	for _, known := range spellings {
		if ref(known) == ref(template) {
			return known
		}
	}
	return template
}

// checkTemplate says why the actor cannot change to a template.
func (d decider) checkTemplate(template string) error {
	if template == d.actor.GetSpec().GetTemplate() {
		return nil
	}
	wanted, err := FindTemplate(d.state, d.Ref.Tenant, template)
	if err != nil {
		return err
	}
	same := func(a, b *v1.Volume) bool { return proto.Equal(a, b) }
	if !slices.EqualFunc(wanted.GetSpec().GetVolumes(), d.state.TemplateOf(d.actor).GetSpec().GetVolumes(), same) {
		return apierr.Precondition("%s has other volumes than %s; an upgrade needs the same ones, in the same order",
			kinds.RefOf(wanted), d.Ref)
	}
	return nil
}

func restart(d decider, request *v1.RestartActorRequest) (decision.Outcome, error) {
	tenant := d.state.Tenant(d.Ref.Tenant)
	// This is checked first, so that no program is stopped that could not start again.
	switch err := cmp.Or(rules.RequireReady(d.Ref.Tenant, tenant), rules.RoomForSnapshots(d.state, tenant, 1)); {
	case err != nil:
		return decision.Outcome{}, err
	case d.status.GetState() == v1.Actor_DELETING || d.status.GetGolden():
		return d.wrongState("it cannot be restarted")
	case d.status.Host() != "" && d.ifUp(d.status.Host()) == "":
		return d.wrongState(fmt.Sprintf(
			"its unsaved data is on worker %q, which is down, so bring that back, "+
				"or resume the actor with `force` to go on without that data", d.status.Host()))
	}
	if d.status.Host() == "" {
		if result := placement.Find(d.state, d.actor, request.GetForce()); result.Final {
			return decision.Outcome{}, apierr.Precondition("%s cannot restart: %s", d.Ref, result.Refusal)
		}
	}
	deadline := d.Time.Add(max(request.GetWait().AsDuration(), restartSlotWait))
	return d.suspendAndWake(d.Record(&v1.ActorRestartRequested{}), deadline, request.GetForce()), nil
}

// suspendAndWake suspends the actor, if it has anything to save, and has it wait for a slot. Its worker must be up.
func (d decider) suspendAndWake(outcome decision.Outcome, deadline time.Time, forced bool) decision.Outcome {
	if state := d.status.GetState(); d.status.Host() != "" && state != v1.Actor_SUSPENDING && state != v1.Actor_REVERTING {
		outcome = outcome.And(d.Ref, d.suspendStarted())
	}
	if known := d.status.GetSlotDeadline().AsTime(); known.After(deadline) {
		deadline = known
	}
	return outcome.And(d.Ref, &v1.ActorResumeRequested{SlotDeadline: timestamppb.New(deadline), Forced: forced})
}

// noteColdBoot makes the placement of a restarted or upgraded actor start its program afresh. An actor whose data could not
// be saved goes on with its old program.
func (d decider) noteColdBoot(placed *v1.ActorPlaced) {
	if !d.status.BootsCold() || d.status.GetUnsavedOn() == placed.GetWorker() {
		return
	}
	if d.status.UpgradePending() {
		placed.Template = d.actor.GetSpec().GetTemplate()
	}
	placed.Options = cmp.Or(placed.GetOptions(), &v1.StartOptions{})
	placed.Options.ColdBoot = true
}
