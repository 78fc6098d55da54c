package control

import (
	"context"
	"time"

	"github.com/roost/roost/projections"
	"github.com/roost/roost/proto/kinds"
	v1 "github.com/roost/roost/proto/roost/v1"
	"github.com/roost/roost/proto/subjects"
)

// RunBundleTimers lets go of the bundles that no template has named in time, until ctx ends.
func (e Env) RunBundleTimers(ctx context.Context) error {
	return e.repeat(ctx, func(event projections.Applied) bool { return event.Type == "BundleKept" }, func(ctx context.Context) (time.Time, error) {
		timers, err := e.Store.Timers(kinds.Snapshot, 1)
		if err != nil || len(timers) == 0 {
			return time.Time{}, err
		}
		if ref := timers[0].Ref; !timers[0].Due.After(e.Store.Now()) {
			err = e.Sender.Send(ctx, ref.Tenant, ref.Kind, subjects.Expire, &v1.ExpireBundleRequest{Name: ref.Name})
		}
		return timers[0].Due, err
	})
}
