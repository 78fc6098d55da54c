package server

import (
	"github.com/roost/roost/commands"
	"github.com/roost/roost/commands/actor"
	"github.com/roost/roost/commands/application"
	"github.com/roost/roost/commands/executable"
	"github.com/roost/roost/commands/pool"
	"github.com/roost/roost/commands/replicaset"
	"github.com/roost/roost/commands/rollout"
	"github.com/roost/roost/commands/secret"
	"github.com/roost/roost/commands/snapshot"
	"github.com/roost/roost/commands/tag"
	"github.com/roost/roost/commands/template"
	"github.com/roost/roost/commands/tenant"
	"github.com/roost/roost/commands/token"
	"github.com/roost/roost/commands/worker"
	"github.com/roost/roost/projections/views"
	"github.com/roost/roost/workers"
)

// registry has one line for each kind. Seal may be nil if only the folds are wanted.
func registry(settings Settings, seal secret.Seal) (all commands.Registry) {
	tenants := settings.Workers.Tenants.Policy(settings.OperationTimeout)
	tenants.Boskos = settings.Pools.boskosTenant()
	runs := settings.Executables
	if !settings.Cluster.On() {
		runs.HomeWorker = workers.EmbeddedName
	}
	pools := settings.Pools.policy(runs)
	return commands.Registry{
		{Fold: views.Tenants(), Verbs: tenant.Verbs(tenants, all.Erase)},
		{Fold: views.Operations(), Verbs: rollout.OperationVerbs(tenant.OperationVerbs[views.State]())},
		{Fold: views.Workers(), Verbs: worker.Verbs[views.State]()},
		{Fold: views.Templates(), Verbs: template.Verbs[views.State]()},
		{Fold: views.Actors(), Verbs: append(actor.Verbs[views.State](settings.Actors), rollout.ActorVerb[views.State]())},
		{Fold: views.Snapshots(), Verbs: append(snapshot.Verbs[views.State](), actor.DeleteSnapshotVerb[views.State]()), Erase: snapshot.StopKeeping[views.State]},
		{Fold: views.Tags(), Verbs: tag.Verbs[views.State]()},
		{Fold: views.Secrets(), Verbs: secret.Verbs[views.State](seal)},
		{Fold: views.Tokens(), Verbs: token.Verbs[views.State]()},
		{Fold: views.Executables(), Verbs: executable.Verbs[views.State](runs)},
		{Fold: views.ReplicaSets(), Verbs: replicaset.Verbs[views.State](runs)},
		{Fold: views.Pools(), Verbs: pool.Verbs[views.State](pools), Erase: pool.Erase[views.State]},
		{Fold: views.Items(), Verbs: pool.ItemVerbs[views.State](pools), Erase: pool.Erase[views.State]},
		{Fold: views.Applications(application.WakeCheck), Verbs: application.Verbs[views.State]()},
	}
}
