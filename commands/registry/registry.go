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
	"github.com/roost/roost/projections/views"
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

// New has one line for each kind.
func New(p Policies) (all commands.Registry) {
	return commands.Registry{
		{Fold: views.Tenants(), Verbs: tenant.Verbs(p.Tenants, all.Erase)},
		{Fold: views.Operations(), Verbs: rollout.OperationVerbs(tenant.OperationVerbs())},
		{Fold: views.Workers(), Verbs: worker.Verbs()},
		{Fold: views.Templates(), Verbs: template.Verbs()},
		{Fold: views.Actors(), Verbs: append(actor.Verbs(p.Actors), rollout.ActorVerb())},
		{Fold: views.Snapshots(), Verbs: append(snapshot.Verbs(), actor.DeleteSnapshotVerb()), Erase: snapshot.StopKeeping},
		{Fold: views.Tags(), Verbs: tag.Verbs()},
		{Fold: views.Secrets(), Verbs: secret.Verbs(p.Seal)},
		{Fold: views.Tokens(), Verbs: token.Verbs()},
		{Fold: views.Executables(), Verbs: executable.Verbs(p.Executables)},
		{Fold: views.ReplicaSets(), Verbs: replicaset.Verbs(p.Executables)},
		{Fold: views.Pools(), Verbs: pool.Verbs(p.Pools), Erase: pool.Erase},
		{Fold: views.Items(), Verbs: pool.ItemVerbs(p.Pools), Erase: pool.Erase},
		{Fold: views.Applications(application.WakeCheck), Verbs: application.Verbs()},
	}
}

// Folds is what the views need of every kind.
func Folds() []views.Fold { return New(Policies{}).Folds() }
