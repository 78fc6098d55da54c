package pool

import (
	"github.com/roost/roost/commands/decision"
	"github.com/roost/roost/projections/views"
	"github.com/roost/roost/proto/kinds"
	v1 "github.com/roost/roost/proto/roost/v1"
)

// Erase deletes a pool or an item with its tenant. It waits for no lease and no cleaner.
func Erase(state views.State, stamp decision.Stamp) decision.Outcome {
	p := &plan{Stamp: stamp, state: state}
	if stamp.Ref.Kind == kinds.Item {
		item := p.item(stamp.Ref.Name)
		if item.GetStatus().Leased() {
			p.change(item, &v1.ItemReleased{Phase: v1.PhaseToBeDeleted, Time: p.now()})
		}
		if item != nil {
			p.erase(item)
		}
	} else if pool := p.pool(stamp.Ref.Name); pool != nil && (!deleting(pool) || pool.GetStatus().GetConfigured()) {
		p.record(stamp.Ref, &v1.PoolDeleteRequested{})
	}
	return p.Outcome
}
