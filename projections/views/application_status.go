package views

import (
	"cmp"
	"fmt"
	"slices"
	"strings"
	"sync"

	"google.golang.org/protobuf/proto"

	"github.com/roost/roost/proto/kinds"
	v1 "github.com/roost/roost/proto/roost/v1"
)

// WakeCheck says why a SUSPENDED actor could wake nowhere, however long it waited for a slot, or
// returns "". It is final if someone has to act. Of the actor it may read only the template,
// the worker selector and the volumes.
type WakeCheck func(State, *v1.Actor) (obstacle string, final bool)

// Evaluator computes the status of applications and components, in one state of the views.
type Evaluator struct {
	State
	check WakeCheck
	// unhealthyWorkers are the workers that are down or unreachable.
	unhealthyWorkers func() []string
}

// Evaluator returns one that is valid until the next event.
func (s State) Evaluator(check WakeCheck) Evaluator {
	return Evaluator{State: s, check: check, unhealthyWorkers: sync.OnceValue(func() (names []string) {
		for _, worker := range s.Workers() {
			if status := worker.GetStatus(); !status.GetState().Up() || status.GetUnreachable() {
				names = append(names, worker.GetMetadata().GetName())
			}
		}
		return names
	})}
}

// Component says how an object stands, whether or not it exists.
func (e Evaluator) Component(ref kinds.Ref) *v1.Component {
	object := e.Get(ref)
	st := e.memberStatusOf(object)
	c := &v1.Component{Kind: string(ref.Kind), Name: ref.Name, State: st.state, Reason: st.reason, Stale: st.depends == dependsOnStale}
	if st.state != v1.Application_READY {
		c.Message = e.explain(ref, object)
	}
	if worker, placed := st.depends.worker(); placed {
		e.applyWorkerHealth(c, worker)
	}
	if actor, ok := object.(*v1.Actor); ok && st.depends.asleep() {
		e.applyWakeCheck(c, actor)
	}
	if st.depends == dependsOnReplicas {
		for _, worker := range e.unhealthyWorkers() {
			if e.Count(kinds.Executable, replicasOn(worker, ref.Tenant)+Key(ref.Name)) > 0 {
				e.applyWorkerHealth(c, worker)
			}
		}
	}
	c.Ready = c.GetState() == v1.Application_READY
	return c
}

// applyWorkerHealth keeps what was on a lost worker from being ready while it waits for its turn to be taken off.
func (e Evaluator) applyWorkerHealth(c *v1.Component, worker string) {
	switch status := e.Worker(worker).GetStatus(); {
	case status.GetState().Up():
		c.Stale = c.GetStale() || status.GetUnreachable()
	case c.GetState() == v1.Application_READY:
		c.State, c.Reason, c.Message = v1.Application_PROGRESSING, "WorkerDown", fmt.Sprintf("worker %q is down", worker)
	}
}

func (e Evaluator) applyWakeCheck(c *v1.Component, actor *v1.Actor) {
	obstacle, final := e.check(e.State, actor)
	if obstacle == "" {
		return
	}
	c.State, c.Reason, c.Message = v1.Application_PROGRESSING, "CannotWake", obstacle
	if final {
		c.State = v1.Application_FAILED
	}
}

// cohort is a group of components that stand alike. The function first finds the first of them, which costs a read.
type cohort struct {
	size  int
	state v1.Application_State
	stale bool
	first func() kinds.Ref
}

// cohorts has as many as the components have member statuses, however many components there are.
func (e Evaluator) cohorts(app kinds.Ref) (cohorts []cohort) {
	var hasSets bool
	for bucket, size := range e.CountsByPrefix(kinds.Application, bucketsOf(app)) {
		word, rest, _ := strings.Cut(bucket, "/")
		depends := dependency(rest)
		first := func() (ref kinds.Ref) {
			for _, entry := range e.IndexHead(kinds.Application, bucketsOf(app)+Key(bucket), 1) {
				ref = ComponentAt(entry)
			}
			return ref
		}
		like := &v1.Component{State: v1.Application_State(v1.Application_State_value[word]), Stale: depends == dependsOnStale}
		if worker, placed := depends.worker(); placed {
			e.applyWorkerHealth(like, worker)
		} else if depends.asleep() {
			like = e.Component(first())
		}
		hasSets = hasSets || depends == dependsOnReplicas
		cohorts = append(cohorts, cohort{size, like.GetState(), like.GetStale(), first})
	}
	if !hasSets {
		return cohorts
	}
	// A set is on many workers, so one that is on an unhealthy worker is taken out of its cohort.
	for _, set := range e.setsOnUnhealthyWorkers(app) {
		c := e.Component(set)
		cohorts = append(cohorts,
			cohort{size: -1, state: e.memberStatusOf(e.Get(set)).state},
			cohort{1, c.GetState(), c.GetStale(), func() kinds.Ref { return set }})
	}
	return cohorts
}

func (e Evaluator) setsOnUnhealthyWorkers(app kinds.Ref) (sets []kinds.Ref) {
	for _, worker := range e.unhealthyWorkers() {
		for name := range e.CountsByPrefix(kinds.Executable, replicasOn(worker, app.Tenant)) {
			if set := kinds.ReplicaSet.Ref(app.Tenant, name); !slices.Contains(sets, set) && e.IsMember(app, set) {
				sets = append(sets, set)
			}
		}
	}
	return sets
}

func countsOf(cohorts []cohort) *v1.ComponentCounts {
	inState, stale := map[v1.Application_State]int{}, 0
	for _, c := range cohorts {
		inState[c.state] += c.size
		if c.stale {
			stale += c.size
		}
	}
	counts := &v1.ComponentCounts{
		Ready: uint32(inState[v1.Application_READY]), Progressing: uint32(inState[v1.Application_PROGRESSING]),
		Failed: uint32(inState[v1.Application_FAILED]), Stale: uint32(stale),
	}
	counts.Total = counts.GetReady() + counts.GetProgressing() + counts.GetFailed()
	return counts
}

// firstIn returns the first component in a state, of which there must be one.
func (e Evaluator) firstIn(cohorts []cohort, state v1.Application_State) *v1.Component {
	var firsts []kinds.Ref
	for _, c := range cohorts {
		if c.state == state && c.size > 0 {
			firsts = append(firsts, c.first())
		}
	}
	byKindAndName := func(a, b kinds.Ref) int { return cmp.Or(cmp.Compare(a.Kind, b.Kind), cmp.Compare(a.Name, b.Name)) }
	return e.Component(slices.MinFunc(firsts, byKindAndName))
}

// core is nil if the application has none. Unlike a component, a core is not ready once it has finished.
func (e Evaluator) core(app *v1.Application) *v1.Component {
	if app.GetSpec().GetCore() == "" {
		return nil
	}
	core := e.Component(kinds.Executable.Ref(app.GetMetadata().GetTenant(), app.GetSpec().GetCore()))
	if core.GetReason() == completed {
		core.State, core.Ready, core.Message = v1.Application_PROGRESSING, false, "it has finished"
	}
	return core
}

// orphaned returns a reason and a message, or "".
func (e Evaluator) orphaned(app *v1.Application) (reason, message string) {
	self, name := kinds.RefOf(app), app.GetSpec().GetParent()
	if name == "" {
		return "", ""
	}
	switch parent := e.Application(self.Tenant, name); {
	case parent == nil:
		return "ParentMissing", fmt.Sprintf("its parent %q does not exist", name)
	case !Selects(parent, app) && !parent.GetSpec().Declares(string(self.Kind), self.Name):
		return "NotListed", fmt.Sprintf("its parent %q does not list it", name)
	}
	return "", ""
}

// status computes the status, without conditions, of an application whose scan is over.
func (e Evaluator) status(app *v1.Application) *v1.ApplicationStatus {
	ref := kinds.RefOf(app)
	cohorts, core := e.cohorts(ref), e.core(app)
	counts := countsOf(cohorts)
	status := &v1.ApplicationStatus{
		State: v1.Application_PROGRESSING, Counts: counts, Core: core, Stale: counts.GetStale() > 0 || core.GetStale(),
	}
	switch {
	case core.GetState() == v1.Application_FAILED:
		status.State, status.Reason, status.Fault = v1.Application_FAILED, "CoreFailed", core
	case counts.GetFailed() > 0:
		status.State, status.Reason, status.Fault = v1.Application_FAILED, "ComponentFailed", e.firstIn(cohorts, v1.Application_FAILED)
	case core != nil && e.Executable(ref.Tenant, core.GetName()) == nil:
		status.Reason, status.Fault = "WaitingForCore", core
	case core != nil && !core.GetReady():
		status.Reason, status.Fault = "CoreNotReady", core
	case counts.GetProgressing() > 0:
		status.Reason, status.Fault = "WaitingForComponents", e.firstIn(cohorts, v1.Application_PROGRESSING)
	case counts.GetTotal() == 0:
		status.Reason, status.Message = "WaitingForComponents", "it has no components"
	default:
		status.State, status.Reason = v1.Application_READY, "Ready"
	}
	if fault := status.GetFault(); fault != nil {
		status.Message = clipMessage(fmt.Sprintf("%s %q: %s", fault.GetKind(), fault.GetName(), fault.GetMessage()))
	}
	if tenant := e.tenantState(app); tenant != v1.Tenant_READY && status.GetState() != v1.Application_FAILED {
		status.State, status.Reason, status.Message = v1.Application_PROGRESSING, "TenantNotReady", fmt.Sprintf("its tenant is %s", tenant)
	}
	if reason, message := e.orphaned(app); reason != "" {
		status.State, status.Reason, status.Message = v1.Application_ORPHANED, reason, message
	}
	return status
}

// clipMessage cuts from the middle, since each parent adds to the start and the cause is at the end.
func clipMessage(message string) string {
	const half = 512
	if len(message) <= 2*half {
		return message
	}
	return strings.ToValidUTF8(message[:half]+" … "+message[len(message)-half:], "")
}

func (e Evaluator) tenantState(app *v1.Application) v1.Tenant_State {
	return e.Tenant(app.GetMetadata().GetTenant()).GetStatus().GetState()
}

// ChangedStatus returns the status if it is not the one that was logged, and otherwise nil.
func (e Evaluator) ChangedStatus(app *v1.Application) *v1.ApplicationStatus {
	logged, current := proto.CloneOf(app.GetStatus()), e.status(app)
	logged.Conditions = nil
	if proto.Equal(logged, current) {
		return nil
	}
	return current
}

// refresh gives a query the status that is yet to be logged, since a change of a worker or a
// tenant reaches its applications one after another. For one that is not READY, it computes all of it only if
// the counts or the core differ.
func (e Evaluator) refresh(app *v1.Application) {
	status := app.GetStatus()
	if status.GetSurvey() != nil {
		return
	}
	if status.GetState() == v1.Application_READY || !proto.Equal(status.GetCounts(), countsOf(e.cohorts(kinds.RefOf(app)))) ||
		!proto.Equal(status.GetCore(), e.core(app)) {
		setApplicationStatus(app, e.status(app), nil)
	}
}
