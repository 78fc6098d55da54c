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

// A new template only ever starts from a snapshot, since placement first has unsaved data saved.
// So a start that fails has touched nothing but a copy.

// restartSlotWait is the least time for which an actor that gave up its slot for a restart waits for another.
const restartSlotWait = time.Minute

// CheckTemplateName checks "NAME" or "TENANT/NAME".
func CheckTemplateName(path, template string, faults *apierr.Faults) {
	owner, name := v1.SplitTemplate("", template)
	if strings.Contains(template, "/") {
		faults.Check(path, names.Check(owner))
	}
	faults.Check(path, kinds.Template.CheckName(name))
}

// FindTemplate returns a template that a tenant's actors may run.
func FindTemplate(state views.State, tenant, template string) (*v1.Template, error) {
	return findTemplate(state, tenant, &v1.ActorSpec{Template: template})
}

// spelling names a template as the actor already does, if it does: "v1" and "acme/v1" may be one.
func (s subject) spelling(template string) string {
	ref := func(text string) kinds.Ref { return kinds.Template.Ref(v1.SplitTemplate(s.Ref.Tenant, text)) }
	upgrade := s.status.GetUpgrade()
	for _, known := range []string{s.actor.GetSpec().GetTemplate(), upgrade.GetPendingFrom(), upgrade.GetStarting(), upgrade.GetPreviousTemplate()} {
		if ref(known) == ref(template) {
			return known
		}
	}
	return template
}

// checkTemplate says why the actor cannot change to a template.
func (s subject) checkTemplate(template string) error {
	if template == s.actor.GetSpec().GetTemplate() {
		return nil
	}
	wanted, err := FindTemplate(s.state, s.Ref.Tenant, template)
	if err != nil {
		return err
	}
	if !slices.EqualFunc(wanted.GetSpec().GetVolumes(), s.state.TemplateOf(s.actor).GetSpec().GetVolumes(), func(a, b *v1.Volume) bool { return proto.Equal(a, b) }) {
		return apierr.Precondition("%s has other volumes than %s; an upgrade needs the same ones, in the same order", kinds.RefOf(wanted), s.Ref)
	}
	return nil
}

func restart(s subject, request *v1.RestartActorRequest) (decision.Outcome, error) {
	tenant := s.state.Tenant(s.Ref.Tenant)
	// Asked first, so that no program is stopped that could not start again.
	switch err := cmp.Or(rules.RequireReady(s.Ref.Tenant, tenant), rules.RoomForSnapshots(s.state, tenant, 1)); {
	case err != nil:
		return decision.Outcome{}, err
	case s.status.GetState() == v1.Actor_DELETING || s.status.GetGolden():
		return s.wrongState("it cannot be restarted")
	case s.status.Host() != "" && s.ifUp(s.status.Host()) == "":
		return s.wrongState(fmt.Sprintf("its unsaved data is on worker %q, which is down, so bring that back, or resume the actor with `force` to go on without that data", s.status.Host()))
	}
	if s.status.Host() == "" {
		if verdict := placement.Find(s.state, s.actor, request.GetForce()); verdict.Final {
			return decision.Outcome{}, apierr.Precondition("%s cannot restart: %s", s.Ref, verdict.Refusal)
		}
	}
	return s.cycle(s.Record(&v1.ActorRestartRequested{}), s.Time.Add(max(request.GetWait().AsDuration(), restartSlotWait)), request.GetForce()), nil
}

// cycle has the actor saved, if it has anything to save, and then wait for a slot. Its worker must be up.
func (s subject) cycle(outcome decision.Outcome, deadline time.Time, forced bool) decision.Outcome {
	if state := s.status.GetState(); s.status.Host() != "" && state != v1.Actor_SUSPENDING && state != v1.Actor_REVERTING {
		outcome = outcome.And(s.Ref, s.suspendStarted())
	}
	if known := s.status.GetSlotDeadline().AsTime(); known.After(deadline) {
		deadline = known
	}
	return outcome.And(s.Ref, &v1.ActorResumeRequested{SlotDeadline: timestamppb.New(deadline), Forced: forced})
}

// noteColdBoot completes the placement of an actor that is restarted or upgraded. One whose data
// could not be saved goes on as it was.
func (s subject) noteColdBoot(placed *v1.ActorPlaced) {
	if !s.status.BootsCold() || s.status.GetUnsavedOn() == placed.GetWorker() {
		return
	}
	if s.status.UpgradePending() {
		placed.Template = s.actor.GetSpec().GetTemplate()
	}
	placed.Options = cmp.Or(placed.GetOptions(), &v1.StartOptions{})
	placed.Options.ColdBoot = true
}

// revertTarget returns the snapshot to go back to, and the template unless that stays as it is.
func (s subject) revertTarget(request *v1.RevertActorRequest) (name, template string, err error) {
	upgrade := s.status.GetUpgrade()
	switch {
	case !request.GetUpgrade() || s.status.UpgradePending() && s.status.GetUnsavedOn() == "":
		name, err = chooseSnapshot(s.state, s.actor, request.GetSnapshot())
	case s.status.UpgradePending():
		err = apierr.Precondition("%s still runs template %q; to call the upgrade off, set spec.template to that", s.Ref, s.actor.DataTemplate())
	case upgrade.GetPreviousTemplate() == "":
		err = apierr.Precondition("%s has no upgrade to undo", s.Ref)
	default:
		name = upgrade.GetPreviousSnapshot()
	}
	if err != nil || request.GetKeepTemplate() {
		return name, "", err
	}
	if template, err = s.templateToRestore(name, request.GetUpgrade()); err != nil {
		return "", "", apierr.Precondition("%s; with `keepTemplate` only the data goes back", apierr.From(err).GetMessage())
	}
	if template == s.actor.GetSpec().GetTemplate() && !s.status.UpgradePending() {
		template = ""
	}
	return name, template, nil
}

// templateToRestore undoes no more than one upgrade, even if the template from before that has left no snapshot of its own.
func (s subject) templateToRestore(snapshot string, upgrade bool) (string, error) {
	template := cmp.Or(s.status.GetUpgrade().GetPreviousTemplate(), s.actor.DataTemplate())
	if upgrade {
		template = s.status.TemplateBefore()
	}
	if snapshot == "" || upgrade && s.spelling(s.state.Snapshot(s.Ref.Tenant, snapshot).GetSpec().GetTemplate()) != template {
		return template, s.checkTemplate(template)
	}
	return s.templateOfSnapshot(snapshot)
}

// templateOfSnapshot returns the template with which one of the actor's was taken.
func (s subject) templateOfSnapshot(name string) (string, error) {
	taken := s.state.Snapshot(s.Ref.Tenant, name).GetSpec()
	template := s.spelling(taken.GetTemplate())
	if s.state.Template(v1.SplitTemplate(s.Ref.Tenant, template)).GetMetadata().GetUid() != taken.GetTemplateUid() {
		return "", apierr.Precondition("snapshot %q was taken with template %q, which has been deleted", name, template)
	}
	return template, s.checkTemplate(template)
}

// givenSecrets reports whether the program's memory may hold a secret of this actor's env, or of one that it was cloned from.
func (s subject) givenSecrets() bool {
	latest := s.status.GetLatestSnapshot()
	return s.status.GetGivenSecrets() || latest != "" && s.state.Snapshot(s.Ref.Tenant, latest).GetSpec().GetGivenSecrets()
}
