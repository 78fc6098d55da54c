package actor

import (
	"cmp"
	"slices"

	"github.com/roost/roost/commands/decide/snapshot"
	"github.com/roost/roost/commands/decision"
	"github.com/roost/roost/projections/views"
	"github.com/roost/roost/proto/apierr"
	"github.com/roost/roost/proto/kinds"
	v1 "github.com/roost/roost/proto/roost/v1"
)

func validateRevert(request *v1.RevertActorRequest, violations *apierr.Faults) {
	checkSnapshotName(request.GetSnapshot(), violations)
	if request.GetUpgrade() && (request.GetSnapshot() != "" || request.GetKeepTemplate()) {
		violations.Add("upgrade", "cannot be given together with snapshot or keepTemplate")
	}
}

// revert drops the actor's unsaved state and goes back to a snapshot. It keeps the newer snapshots, so it can be undone.
func (p Policy) revert(d decider, request *v1.RevertActorRequest) (decision.Outcome, error) {
	started, err := d.planRevert(request)
	if started == nil {
		return decision.Outcome{}, err
	}
	// A snapshot that only a tag or a fork has kept becomes the actor's again, and may push out an older one.
	if name := started.GetSnapshot(); name != "" && !slices.Contains(d.status.GetSnapshots(), name) {
		started.ExpiredSnapshots, started.SnapshotBytes = p.surplusSnapshots(d), sizeOf(d.state, d.Ref.Tenant, name)
	}
	return snapshot.Release(d.state, d.recordRevert(started), d.Ref.Tenant, started.GetExpiredSnapshots()...), nil
}

// planRevert returns the event that starts a revert. It returns nil, and no error, if there is nothing to change.
func (d decider) planRevert(request *v1.RevertActorRequest) (*v1.ActorRevertStarted, error) {
	if d.status.GetState() == v1.Actor_DELETING {
		_, err := d.wrongState("it cannot be reverted")
		return nil, err
	}
	if err := d.requireForked(); err != nil {
		return nil, err
	}
	name, template, err := d.revertTarget(request)
	asleep := d.status.GetState() == v1.Actor_SUSPENDED && d.status.GetGoal() == v1.Actor_SUSPENDED
	if err != nil || asleep && template == "" && name == d.status.GetLatestSnapshot() {
		return nil, err
	}
	return &v1.ActorRevertStarted{Worker: d.ifUp(d.status.Host()), Attempt: d.nextAttempt(), Snapshot: name, Template: template}, nil
}

// recordRevert also ends the revert, if no worker has anything to drop.
func (d decider) recordRevert(started *v1.ActorRevertStarted) decision.Outcome {
	if started.GetWorker() != "" {
		return d.Record(started)
	}
	return d.Record(started, &v1.ActorReverted{WorkerLost: d.status.GetWorker() != ""})
}

// revertTarget returns the snapshot to go back to, and the template unless that stays as it is.
func (d decider) revertTarget(request *v1.RevertActorRequest) (name, template string, err error) {
	upgrade := d.status.GetUpgrade()
	switch {
	case !request.GetUpgrade() || d.status.UpgradePending() && d.status.GetUnsavedOn() == "":
		name, err = chooseSnapshot(d.state, d.actor, request.GetSnapshot())
	case d.status.UpgradePending():
		err = apierr.Precondition("%s still runs template %q; to call the upgrade off, set spec.template to that",
			d.Ref, d.actor.DataTemplate())
	case upgrade.GetPreviousTemplate() == "":
		err = apierr.Precondition("%s has no upgrade to undo", d.Ref)
	default:
		name = upgrade.GetPreviousSnapshot()
	}
	if err != nil || request.GetKeepTemplate() {
		return name, "", err
	}
	template, err = d.templateToRestore(name, request.GetUpgrade())
	if err != nil {
		return "", "", apierr.Precondition("%s; with `keepTemplate` only the data goes back", apierr.From(err).GetMessage())
	}
	if template == d.actor.GetSpec().GetTemplate() && !d.status.UpgradePending() {
		template = ""
	}
	return name, template, nil
}

// templateToRestore returns the template that goes with the snapshot. If upgrade is set, it undoes only the last upgrade,
// even if the template from before that has left no snapshot of its own.
func (d decider) templateToRestore(snapshot string, upgrade bool) (string, error) {
	template := cmp.Or(d.status.GetUpgrade().GetPreviousTemplate(), d.actor.DataTemplate())
	if upgrade {
		template = d.status.TemplateBefore()
	}
	if snapshot == "" || upgrade && d.knownName(d.state.Snapshot(d.Ref.Tenant, snapshot).GetSpec().GetTemplate()) != template {
		return template, d.checkTemplate(template)
	}
	return d.templateOfSnapshot(snapshot)
}

// templateOfSnapshot returns the template with which one of the actor's snapshots was taken.
func (d decider) templateOfSnapshot(name string) (string, error) {
	taken := d.state.Snapshot(d.Ref.Tenant, name).GetSpec()
	template := d.knownName(taken.GetTemplate())
	if d.state.Template(v1.SplitTemplate(d.Ref.Tenant, template)).GetMetadata().GetUid() != taken.GetTemplateUid() {
		return "", apierr.Precondition("snapshot %q was taken with template %q, which has been deleted", name, template)
	}
	return template, d.checkTemplate(template)
}

func checkSnapshotName(name string, violations *apierr.Faults) {
	if name != "" {
		violations.Check("snapshot", kinds.Snapshot.CheckName(name))
	}
}

// chooseSnapshot returns the named snapshot if it is the actor's, and for no name its latest, if any.
func chooseSnapshot(state views.State, actor *v1.Actor, name string) (string, error) {
	if name == "" {
		return actor.GetStatus().GetLatestSnapshot(), nil
	}
	found, err := snapshot.Usable(state, actor.GetMetadata().GetTenant(), name)
	if err == nil && found.GetSpec().GetActorUid() != actor.GetMetadata().GetUid() &&
		!slices.Contains(actor.GetStatus().GetSnapshots(), name) {
		err = apierr.Precondition("%s is not one of %s; tag it, and create an actor from the tag", kinds.RefOf(found), kinds.RefOf(actor))
	}
	return name, err
}
