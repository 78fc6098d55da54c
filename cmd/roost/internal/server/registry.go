package server

import (
	"github.com/roost/roost/commands"
	"github.com/roost/roost/commands/actor"
	"github.com/roost/roost/commands/executable"
	"github.com/roost/roost/commands/replicaset"
	"github.com/roost/roost/commands/snapshot"
	"github.com/roost/roost/commands/template"
	"github.com/roost/roost/commands/tenant"
	"github.com/roost/roost/commands/worker"
	"github.com/roost/roost/projections/views"
	"github.com/roost/roost/workers"
)

// registry has one line for each kind.
func registry(settings Settings) commands.Registry {
	tenants := tenant.Policy{Provisioners: workers.Provisioners(), OperationTimeout: settings.OperationTimeout}
	actors := actor.Policy{KeepSnapshots: settings.KeepSnapshots}
	return commands.Registry{
		{Fold: views.Tenants(), Verbs: tenant.Verbs[views.State](tenants)},
		{Fold: views.Operations(), Verbs: tenant.OperationVerbs[views.State]()},
		{Fold: views.Workers(), Verbs: worker.Verbs[views.State]()},
		{Fold: views.Templates(), Verbs: template.Verbs[views.State]()},
		{Fold: views.Actors(), Verbs: actor.Verbs[views.State](actors)},
		{Fold: views.Snapshots(), Verbs: snapshot.Verbs[views.State]()},
		{Fold: views.Executables(), Verbs: executable.Verbs[views.State](settings.Executables)},
		{Fold: views.ReplicaSets(), Verbs: replicaset.Verbs[views.State](settings.Executables)},
	}
}
