package integration_test

import (
	"cmp"
	"fmt"
	"slices"

	"github.com/roost/roost/proto/kinds"
	v1 "github.com/roost/roost/proto/roost/v1"
)

// model gives the status on an application from all objects, with no index and no memory.
// A cycle would never end, so it also shows that those are refused.
type model struct{ objects []kinds.Object }

const (
	ready       = v1.Application_READY
	progressing = v1.Application_PROGRESSING
	failed      = v1.Application_FAILED
)

type modelState struct {
	state v1.Application_State
	stale bool
}

func (v modelState) String() string { return fmt.Sprint(v.state, " stale=", v.stale) }

type modelStatus struct {
	modelState
	fault  string
	counts *v1.ComponentCounts
	rows   []string
}

func (v modelStatus) String() string {
	return fmt.Sprintf("%s fault=%s %v %q", v.modelState, v.fault, v.counts, v.rows)
}

func (m model) find(word string) kinds.Object {
	for _, object := range m.objects {
		if wordOf(object) == word {
			return object
		}
	}
	return nil
}

func wordOf(object kinds.Object) string {
	return string(kinds.Of(object)) + "/" + object.GetMetadata().GetName()
}

func (m model) members(app *v1.Application) (words []string) {
	spec := app.GetSpec()
	for _, declared := range spec.GetComponents() {
		words = append(words, declared.GetKind()+"/"+declared.GetName())
	}
	for _, object := range m.objects {
		word, only := wordOf(object), spec.GetSelector().GetKinds()
		run, _ := object.(*v1.Executable)
		found := spec.GetSelector() != nil && word != wordOf(app) && word != "executable/"+spec.GetCore() &&
			!run.GetStatus().GetReplica().GetInactive() &&
			(len(only) == 0 || slices.Contains(only, string(kinds.Of(object))))
		for key, value := range spec.GetSelector().GetMatchLabels() {
			found = found && object.GetMetadata().GetLabels()[key] == value
		}
		if found {
			words = append(words, word)
		}
	}
	slices.Sort(words)
	return slices.Compact(words)
}

func (m model) application(app *v1.Application) modelStatus {
	v, first := modelStatus{counts: &v1.ComponentCounts{}}, map[v1.Application_State]string{}
	if name := app.GetSpec().GetCore(); name != "" {
		run, _ := m.find("executable/" + name).(*v1.Executable)
		core := m.component("executable/" + name)
		if core.state == ready && run.GetStatus().GetState() != v1.Executable_RUNNING {
			core.state = progressing
		}
		first[core.state], v.stale = "executable/"+name, core.stale
	}
	for _, word := range m.members(app) {
		c := m.component(word)
		v.rows, first[c.state] = append(v.rows, fmt.Sprint(word, " ", c)), cmp.Or(first[c.state], word)
		*map[v1.Application_State]*uint32{ready: &v.counts.Ready, progressing: &v.counts.Progressing, failed: &v.counts.Failed}[c.state]++
		if v.counts.Total++; c.stale {
			v.counts.Stale, v.stale = v.counts.GetStale()+1, true
		}
	}
	v.fault = cmp.Or(first[failed], first[progressing])
	parent, _ := m.find("application/" + app.GetSpec().GetParent()).(*v1.Application)
	switch {
	case app.GetSpec().GetParent() != "" && (parent == nil || !slices.Contains(m.members(parent), wordOf(app))):
		v.state = v1.Application_ORPHANED
	case first[failed] != "":
		v.state = failed
	case first[progressing] != "" || len(v.rows) == 0:
		v.state = progressing
	default:
		v.state = ready
	}
	return v
}

func (m model) component(word string) modelState {
	switch object := m.find(word).(type) {
	case *v1.Actor:
		return m.actor(object.GetStatus())
	case *v1.Executable:
		return m.run(object.GetStatus())
	case *v1.ReplicaSet:
		return m.set(object)
	case *v1.Pool:
		return modelState{state: ready}
	case *v1.Application:
		v := m.application(object).modelState
		if v.state == v1.Application_ORPHANED {
			v.state = progressing
		}
		return v
	}
	return modelState{state: progressing}
}

// on is the status on something that is on workers.
func (m model) on(state v1.Application_State, workers ...string) modelState {
	v := modelState{state: state}
	for _, name := range workers {
		worker, _ := m.find("worker/" + name).(*v1.Worker)
		if up := worker.GetStatus().GetState().Up(); up {
			v.stale = v.stale || worker.GetStatus().GetUnreachable()
		} else if name != "" && state == ready {
			v.state = progressing
		}
	}
	return v
}

func (m model) actor(status *v1.ActorStatus) modelState {
	canWake := slices.ContainsFunc(m.objects, func(object kinds.Object) bool {
		worker, _ := object.(*v1.Worker)
		return worker.GetStatus().GetState() == v1.Worker_ACTIVE
	})
	switch state := status.GetState(); {
	case state != v1.Actor_DELETING && status.GetCrashCause() != v1.ActorCrashed_CAUSE_UNSPECIFIED:
		return modelState{state: failed}
	case state == v1.Actor_DELETING, state == v1.Actor_SUSPENDED && !canWake, state == v1.Actor_RESUMING && status.GetCrashes() > 0:
		return m.on(progressing, status.GetWorker())
	default:
		return m.on(ready, status.GetWorker())
	}
}

func hasFailed(status *v1.ExecutableStatus) bool {
	state := status.GetState()
	return state == v1.Executable_FAILED_TO_START || state == v1.Executable_UNKNOWN ||
		state == v1.Executable_FINISHED && status.GetExitCode() != 0
}

func (m model) run(status *v1.ExecutableStatus) modelState {
	switch state := status.GetState(); {
	case status.GetDeleting() || state == v1.Executable_TERMINATED:
		return modelState{state: progressing}
	case hasFailed(status):
		return modelState{state: failed}
	case state == v1.Executable_FINISHED:
		return modelState{state: ready}
	case state == v1.Executable_RUNNING && status.GetHealthStatus() == v1.Health_HEALTHY:
		return m.on(ready, status.GetWorker())
	default:
		return m.on(progressing, status.GetWorker())
	}
}

func (m model) set(set *v1.ReplicaSet) modelState {
	var (
		healthy int
		broken  bool
		workers []string
	)
	for _, object := range m.objects {
		run, _ := object.(*v1.Executable)
		status := run.GetStatus()
		if !status.GetReplica().Active() {
			continue
		}
		if broken = broken || hasFailed(status); !status.GetState().Ended() {
			workers = append(workers, status.GetWorker())
		}
		if status.GetHealthStatus() == v1.Health_HEALTHY {
			healthy++
		}
	}
	switch deleting := set.GetStatus().GetState() == v1.ReplicaSet_DELETING; {
	case broken && !deleting:
		return m.on(failed, workers...)
	case deleting || healthy < set.GetSpec().Wanted():
		return m.on(progressing, workers...)
	default:
		return m.on(ready, workers...)
	}
}
