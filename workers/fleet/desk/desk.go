// Package desk gives the controllers the worker service of package fleet. It runs on a server.
package desk

import (
	v1 "github.com/roost/roost/proto/roost/v1"
	"github.com/roost/roost/workers/fleet"
	"github.com/roost/roost/workers/snapshots"
)

// Desk is the worker service.
type Desk = fleet.Service

// PlaceOf is the folder of the store that has a snapshot's own bytes.
func PlaceOf(snapshot *v1.Snapshot) snapshots.Place { return fleet.PlaceOf(snapshot) }
