package rollout

import (
	"cmp"
	"fmt"
	"slices"
	"time"

	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/types/known/timestamppb"

	"github.com/roost/roost/commands/decide/actor"
	"github.com/roost/roost/commands/decision"
	"github.com/roost/roost/projections/views"
	"github.com/roost/roost/proto/apierr"
	v1 "github.com/roost/roost/proto/roost/v1"
	"github.com/roost/roost/proto/syntax/sandboxes"
	"github.com/roost/roost/proto/syntax/selector"
)

// step is one decision on a roll-out. The state does not show its events yet, so it must change each actor at most once.
type step struct {
	decision.Stamp
	state     views.State
	operation *v1.Operation
	spec      *v1.RolloutSpec
	status    *v1.RolloutStatus
	outcome   decision.Outcome
	// blocker is why the roll-out cannot go on, or empty.
	blocker string
}

func stepOf(state views.State, stamp decision.Stamp, operation *v1.Operation) *step {
	return &step{
		Stamp: stamp, state: state, operation: operation, spec: operation.GetSpec().GetRollout(),
		status:  proto.CloneOf(cmp.Or(operation.GetStatus().GetRollout(), &v1.RolloutStatus{})),
		blocker: apierr.From(blocker(state, operation.GetSpec())).GetMessage(),
	}
}

// Wants reports whether an actor is one that a roll-out has yet to upgrade.
func Wants(operation *v1.Operation, labels selector.Selector, found *v1.Actor) bool {
	tenant, status := operation.GetSpec().GetTenant(), found.GetStatus()
	owner, name := v1.SplitTemplate(tenant, operation.GetSpec().GetRollout().GetTemplate())
	hasOwner, hasName := found.GetSpec().TemplateIn(tenant)
	return found != nil && labels.Matches(found.GetMetadata().GetLabels()) &&
		!status.GetGolden() && status.GetState() != v1.Actor_DELETING &&
		(hasOwner != owner || hasName != name || status.UpgradePending()) &&
		!slices.ContainsFunc(operation.GetStatus().GetRollout().GetFailures(), func(failure *v1.RolloutStatus_Failure) bool {
			return failure.GetActor() == found.GetMetadata().GetName()
		})
}

// Due reports whether a step would change anything in the current batch, so that the controller sends no needless command.
func Due(state views.State, operation *v1.Operation, now time.Time) bool {
	s := stepOf(state, decision.Stamp{Time: now}, operation)
	s.followBatch()
	return len(s.record().Facts) > 0
}

func reconcile(state views.State, stamp decision.Stamp, request *v1.ReconcileRolloutRequest) (decision.Outcome, error) {
	operation := state.Operation(stamp.Ref.Name)
	if operation.GetSpec().GetRollout() == nil || operation.GetStatus().GetState() != v1.Operation_RUNNING ||
		operation.GetMetadata().GetVersion() != request.GetVersion() {
		return decision.Outcome{}, nil
	}
	s := stepOf(state, stamp, operation)
	if operation.GetStatus().GetRollout() == nil {
		s.status.Total = request.GetTotal()
	}
	switch failures := s.status.GetFailures(); {
	case len(s.status.GetBatch()) > 0:
		s.followBatch()
	case s.status.GetFailed() > s.spec.GetMaxFailures():
		return s.end(&v1.OperationFailed{
			Message: fmt.Sprintf("stopped with %s; actor %q: %s", s.status.Summary(), failures[0].GetActor(), failures[0].GetMessage()),
		}), nil
	case s.status.GetCancelled():
		return s.end(&v1.OperationCancelled{Message: "it was cancelled with " + s.status.Summary()}), nil
	case s.blocker != "":
		return s.end(&v1.OperationFailed{Message: fmt.Sprintf("stopped with %s: %s", s.status.Summary(), s.blocker)}), nil
	case len(request.GetActors()) > 0 || !request.GetLast():
		s.beginBatch(request)
	case s.status.GetPostponed() && !s.status.GetSecondPass():
		s.status.Cursor, s.status.SecondPass = "", true
	default:
		return s.end(&v1.OperationSucceeded{}), nil
	}
	return s.record(), nil
}

func (s *step) beginBatch(request *v1.ReconcileRolloutRequest) {
	labels, _ := selector.Parse(s.spec.GetLabelSelector()) // it was validated at the start
	for _, name := range request.GetActors() {
		if found := s.state.Actor(s.operation.GetSpec().GetTenant(), name); Wants(s.operation, labels, found) {
			s.begin(found)
		}
		s.status.Cursor = name
		if s.full() {
			return
		}
	}
	s.status.Cursor = request.GetCursor()
}

// begin adds an actor to the batch. One that is busy is postponed to the second pass, and there only gets the new template
// for its next start.
func (s *step) begin(found *v1.Actor) {
	name, handle := found.GetMetadata().GetName(), actor.HandleOf(s.state, s.Stamp, found)
	busy := s.stranded(found) || s.held(found)
	if busy && !s.status.GetSecondPass() {
		s.status.Postponed = true
		return
	}
	err := s.checkTrust(found)
	if err == nil {
		s.outcome, err = handle.Retarget(s.outcome, s.spec.GetTemplate())
	}
	switch {
	case err != nil:
		s.fail(name, apierr.From(err).GetMessage())
	case handle.Ran(s.spec.GetTemplate()):
		s.status.Upgraded++ // its data is from this template already; only an upgrade to another was pending
	case busy:
		s.status.Deferred++
	default:
		deadline := s.slotDeadline()
		s.outcome = handle.SuspendAndWake(s.outcome, deadline)
		s.status.Batch = append(s.status.Batch, &v1.RolloutStatus_Member{
			Name: name, Uid: found.GetMetadata().GetUid(),
			Awake: found.GetStatus().GetGoal() == v1.Actor_RUNNING, Deadline: timestamppb.New(deadline),
		})
	}
}

func (s *step) slotDeadline() time.Time { return s.Time.Add(s.spec.GetSlotTimeout().AsDuration()) }

// held reports whether a hold keeps the actor awake, which means that it is at work.
func (s *step) held(found *v1.Actor) bool {
	return found.GetStatus().GetState() == v1.Actor_RUNNING &&
		slices.ContainsFunc(found.GetStatus().GetHolds(), func(hold *v1.Hold) bool { return hold.GetUntil().AsTime().After(s.Time) })
}

// stranded reports whether the actor has unsaved data or volumes on a worker that cannot be reached.
func (s *step) stranded(found *v1.Actor) bool {
	away := func(worker string) bool {
		if worker == "" {
			return false
		}
		status := s.state.Worker(worker).GetStatus()
		return !status.GetState().Up() || status.GetUnreachable()
	}
	return away(found.GetStatus().Host()) || away(found.GetStatus().GetVolumeWorker())
}

// checkTrust keeps a tenant's token from taking over an actor that it could not update.
func (s *step) checkTrust(found *v1.Actor) error {
	tenant := s.operation.GetSpec().GetTenant()
	reaches := func(template string) bool {
		return sandboxes.Reach(s.state.Template(v1.SplitTemplate(tenant, template)).GetSpec().GetExecutable()) != ""
	}
	if !s.spec.GetByTenant() || s.state.Tenant(tenant).GetSpec().GetTrusted() ||
		!reaches(found.GetSpec().GetTemplate()) && !reaches(found.DataTemplate()) {
		return nil
	}
	return apierr.New(v1.Error_PERMISSION_DENIED,
		"its tenant is not trusted, and it runs outside a sandbox or has paths or networks of its worker, so only the admin can upgrade it")
}

// full reports whether this step has logged as much as one decision may.
func (s *step) full() bool {
	size := 0
	for _, fact := range s.outcome.Facts {
		size += proto.Size(fact.Event)
	}
	return size > maxFactBytes
}

func (s *step) fail(name, cause string) {
	const explained = 10
	if len(s.status.GetFailures()) >= explained {
		cause = ""
	}
	s.status.Failed++
	s.status.Failures = append(s.status.Failures, &v1.RolloutStatus_Failure{Actor: name, Message: cause})
}

func (s *step) record() decision.Outcome {
	if proto.Equal(s.status, s.operation.GetStatus().GetRollout()) {
		return s.outcome
	}
	return s.outcome.And(s.Ref, &v1.RolloutAdvanced{Status: s.status, Progress: s.status.Summary()})
}

func (s *step) end(event proto.Message) decision.Outcome { return s.record().And(s.Ref, event) }
