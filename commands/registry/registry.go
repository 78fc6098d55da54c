// Package registry is the one list of kinds, for the server and for tests.
package registry

import (
	"github.com/roost/roost/commands"
	"github.com/roost/roost/commands/decide/actor"
	"github.com/roost/roost/commands/decide/application"
	"github.com/roost/roost/commands/decide/executable"
	"github.com/roost/roost/commands/decide/pool"
	"github.com/roost/roost/commands/decide/replicaset"
	"github.com/roost/roost/commands/decide/rollout"
	"github.com/roost/roost/commands/decide/secret"
	"github.com/roost/roost/commands/decide/snapshot"
	"github.com/roost/roost/commands/decide/tag"
	"github.com/roost/roost/commands/decide/template"
	"github.com/roost/roost/commands/decide/tenant"
	"github.com/roost/roost/commands/decide/token"
	"github.com/roost/roost/commands/decide/worker"
	"github.com/roost/roost/commands/registry/hooks"
	"github.com/roost/roost/projections/views"
	"github.com/roost/roost/proto/subjects"
)

// Policies are the server's settings that decisions depend on. The folds depend on none.
type Policies struct {
	Tenants     tenant.Policy
	Actors      actor.Policy
	Executables executable.Policy
	Pools       pool.Policy
	// Seal encrypts a secret's value before its command is queued.
	Seal secret.Seal
}

// verbs shortens the lists below.
type verbs = []subjects.Verb

// New has one entry for each kind. commands.Kind documents the fields.
func New(p Policies) (all commands.Registry) {
	all = commands.Registry{
		{
			Fold: withActivity(views.Tenants(), hooks.TenantActivity), Verbs: tenant.Verbs(p.Tenants, all.Erase),
			AfterDryRun: hooks.AssumeProvisioned,
		},
		{Fold: views.Operations(), Verbs: rollout.OperationVerbs(tenant.OperationVerbs()), OnLowDisk: verbs{subjects.Cancel}},
		{Fold: views.Workers(), Verbs: worker.Verbs(), OnLowDisk: verbs{subjects.Drain}},
		{Fold: views.Templates(), Verbs: template.Verbs(), BeforeDryRun: hooks.AssumeUploaded},
		{
			Fold: withActivity(views.Actors(), hooks.ActorActivity), Verbs: append(actor.Verbs(p.Actors), rollout.ActorVerb()),
			OnLowDisk: verbs{subjects.Suspend, subjects.Pause, subjects.Revert, subjects.Hold, subjects.Release, subjects.Self},
			ClockStep: hooks.InterruptAwakeTime, AfterDryRun: hooks.AssumeActorGone,
		},
		{Fold: views.Snapshots(), Verbs: append(snapshot.Verbs(), actor.DeleteSnapshotVerb()), Erase: snapshot.StopKeeping},
		{Fold: views.Tags(), Verbs: tag.Verbs()},
		{Fold: views.Secrets(), Verbs: secret.Verbs(p.Seal), BeforeDryRun: hooks.AssumeSealed},
		{Fold: views.Tokens(), Verbs: token.Verbs(), OnLowDisk: verbs{subjects.Revoke, subjects.Invite, subjects.Redeem}},
		{Fold: views.Executables(), Verbs: executable.Verbs(p.Executables), OnLowDisk: verbs{subjects.Stop}},
		{Fold: views.ReplicaSets(), Verbs: replicaset.Verbs(p.Executables)},
		{Fold: views.Pools(), Verbs: pool.Verbs(p.Pools), OnLowDisk: verbs{subjects.Cancel, subjects.Reset}, Erase: pool.Erase},
		{Fold: views.Items(), Verbs: pool.ItemVerbs(p.Pools), OnLowDisk: verbs{subjects.Renew, subjects.Release}, Erase: pool.Erase},
		{Fold: views.Applications(application.WakeCheck), Verbs: application.Verbs(), Refresh: application.Refresh},
	}
	// Every kind gets these, so that a new one cannot go without them by mistake.
	for i := range all {
		all[i].Rewrite, all[i].Limit = hooks.AttributeImages, hooks.Quotas
	}
	return all
}

func withActivity(fold views.Fold, activity views.ActivityFunc) views.Fold {
	fold.Activity = activity
	return fold
}

// Folds is what the views need of every kind.
func Folds() []views.Fold { return New(Policies{}).Folds() }
