package access

import (
	"google.golang.org/protobuf/proto"

	"github.com/roost/roost/projections/views"
	"github.com/roost/roost/proto/apierr"
	"github.com/roost/roost/proto/kinds"
	v1 "github.com/roost/roost/proto/roost/v1"
	"github.com/roost/roost/proto/subjects"
)

// MaySend is what can be said of a command from its subject alone, before it costs anything.
func (c Caller) MaySend(tenant string, kind kinds.Kind, verb subjects.Verb) error {
	action, scope := actionOf(kind, verb), c.token.GetSpec().GetScope()
	switch {
	case c.admin:
		return nil
	case c.token == nil:
		return ErrUnknown
	case c.steersOperation(kind, verb):
		return nil
	case tenant == c.Tenant() && !kind.Global() && (scope == v1.TokenSpec_WRITE || scope == v1.TokenSpec_LEASE && action == Lease):
		return nil
	}
	return c.refusal(action, kind.Ref(tenant, ""))
}

func actionOf(kind kinds.Kind, verb subjects.Verb) Action {
	if kind != kinds.Pool && kind != kinds.Item {
		return Change
	}
	switch verb {
	case subjects.Acquire, subjects.Poll, subjects.Cancel, subjects.Renew, subjects.Release:
		return Lease
	default:
		return Change
	}
}

// MayCommand checks a valid command against the state that it is decided in.
func (c Caller) MayCommand(state views.State, ref kinds.Ref, verb subjects.Verb, request proto.Message) error {
	if c.admin {
		return nil
	}
	action := actionOf(ref.Kind, verb)
	if release, ok := request.(*v1.ReleaseItemRequest); ok && release.GetForce() {
		action = Change // it ends another's lease
	}
	if err := c.May(state, action, ref); err != nil {
		return err
	}
	if acquire, ok := request.(*v1.AcquireItemRequest); ok {
		for _, name := range acquire.GetOthers() {
			if err := c.May(state, Lease, kinds.Item.Ref(ref.Tenant, name)); err != nil {
				return err
			}
		}
	}
	return c.checkTrust(state, ref, verb, request)
}

// CheckReport returns ABORTED for a worker's report on what is not its work. That may be only a late one.
func CheckReport(state views.State, worker string, ref kinds.Ref, request proto.Message) error {
	own := ref.Kind == kinds.Worker && ref.Name == worker
	switch report := request.(type) {
	case *v1.ReportActorRequest:
		switch status := state.Actor(ref.Tenant, ref.Name).GetStatus(); {
		case report.GetSalvaged() != nil:
			own = report.GetSalvaged().GetWorker() == worker
		case report.GetAttempt() == v1.SalvageAttempt:
			own = status.SalvageWorker() == worker
		default:
			own = status.GetWorker() == worker
		}
	case *v1.ReportExecutableRequest:
		own = state.Executable(ref.Tenant, ref.Name).GetStatus().GetWorker() == worker
	}
	if own {
		return nil
	}
	return apierr.New(v1.Error_ABORTED, "the report is stale: %s is not the work of worker %q", ref, worker)
}
