package server

import (
	"github.com/roost/roost/commands/decide/secret"
	"github.com/roost/roost/commands/registry"
	"github.com/roost/roost/workers"
)

// policies are the settings as the decisions take them.
func policies(settings Settings, seal secret.Seal) registry.Policies {
	tenants := settings.Workers.Tenants.Policy(settings.OperationTimeout)
	tenants.Boskos = settings.Pools.boskosTenant()
	runs := settings.Executables
	if !settings.Cluster.On() {
		runs.HomeWorker = workers.EmbeddedName
	}
	return registry.Policies{Tenants: tenants, Actors: settings.Actors, Executables: runs, Pools: settings.Pools.policy(runs), Seal: seal}
}
