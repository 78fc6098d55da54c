package views

import (
	"cmp"
	"slices"

	"google.golang.org/protobuf/proto"

	"github.com/roost/roost/proto/kinds"
	v1 "github.com/roost/roost/proto/roost/v1"
)

// Executables is the fold of executables.
func Executables() Fold { return foldOf(newExecutable, updateExecutable, executableKeys) }

// Executable reads one executable.
func (s State) Executable(tenant, name string) *v1.Executable {
	return get[*v1.Executable](s, kinds.Executable.Ref(tenant, name))
}

// ExecutablesOn returns the runs that a worker has to run or to remove.
func (s State) ExecutablesOn(worker string) []*v1.Executable {
	return indexedObjects[*v1.Executable](s, kinds.Executable, onWorker(worker))
}

// ExecutablesKeptBy returns every run whose files a worker keeps.
func (s State) ExecutablesKeptBy(worker string) []*v1.Executable {
	return indexedObjects[*v1.Executable](s, kinds.Executable, keptBy(worker))
}

func keptBy(worker string) Key { return Key("kept/" + worker) }

// LiveExecutables counts a worker's runs that have not ended.
func (s State) LiveExecutables(worker string) int { return s.Count(kinds.Executable, onWorker(worker)) }

// OpenExecutables counts a tenant's runs that have not ended.
func (s State) OpenExecutables(tenant string) int { return s.Count(kinds.Executable, openIn(tenant)) }

// PlacedExecutables counts those of them that have a worker.
func (s State) PlacedExecutables(tenant string) int {
	return s.Count(kinds.Executable, placedIn(tenant))
}

func openIn(tenant string) Key   { return Key("open/" + tenant) }
func placedIn(tenant string) Key { return Key("placed/" + tenant) }

// UnplacedExecutables returns the runs that wait for a worker.
func (s State) UnplacedExecutables() []*v1.Executable {
	return indexedObjects[*v1.Executable](s, kinds.Executable, onWorker(""))
}

func executableKeys(run *v1.Executable) Keys {
	tenant, status := run.GetMetadata().GetTenant(), run.GetStatus()
	keys := Keys{Indexed: []Key{keptBy(status.GetWorker())}}
	ended, worker := status.GetState().Ended(), onWorker(status.GetWorker())
	if !ended {
		keys.Counted = append(keys.Counted, worker, openIn(tenant))
	}
	if !ended && status.GetWorker() != "" {
		keys.Counted = append(keys.Counted, placedIn(tenant))
		addLimitKeys(&keys, inTenant(tenant), status.GetLimits())
		addLimitKeys(&keys, worker, status.GetLimits())
		addShareKeys(&keys, tenant, status)
	}
	if bytes := status.GetLogBytes(); bytes > 0 {
		keys.Summed = append(keys.Summed, Sum{logsOf(tenant), int(bytes)})
	}
	if !ended || status.GetDeleting() {
		keys.Indexed = append(keys.Indexed, worker)
	}
	if due := status.GetPendingDeadline(); due != nil {
		keys.Indexed = append(keys.Indexed, dueAt(due))
	}
	if due := status.GetCollectTime(); due != nil {
		keys.Indexed = append(keys.Indexed, dueAt(due))
	}
	addReplicaKeys(&keys, run)
	return keys
}

// executableTransitions is the life cycle: the states that may follow each state.
var executableTransitions = map[v1.Executable_State][]v1.Executable_State{
	v1.Executable_PENDING: {
		v1.Executable_STARTING, v1.Executable_RUNNING, v1.Executable_TERMINATED, v1.Executable_FAILED_TO_START,
		v1.Executable_UNKNOWN,
	},
	v1.Executable_STARTING:        {v1.Executable_RUNNING, v1.Executable_FAILED_TO_START, v1.Executable_FINISHED, v1.Executable_UNKNOWN},
	v1.Executable_RUNNING:         {v1.Executable_STOPPING, v1.Executable_TERMINATED, v1.Executable_FINISHED, v1.Executable_UNKNOWN},
	v1.Executable_STOPPING:        {v1.Executable_TERMINATED, v1.Executable_FINISHED, v1.Executable_UNKNOWN},
	v1.Executable_FINISHED:        {v1.Executable_UNKNOWN},
	v1.Executable_FAILED_TO_START: {v1.Executable_UNKNOWN},
	v1.Executable_TERMINATED:      {v1.Executable_UNKNOWN},
}

// executableTargets has the state that an event leads to. Other events leave the state alone.
var executableTargets = map[kinds.EventType]v1.Executable_State{
	"ExecutableStarting":      v1.Executable_STARTING,
	"ExecutableStarted":       v1.Executable_RUNNING,
	"ExecutableStopping":      v1.Executable_STOPPING,
	"ExecutableFinished":      v1.Executable_FINISHED,
	"ExecutableFailedToStart": v1.Executable_FAILED_TO_START,
	"ExecutableTerminated":    v1.Executable_TERMINATED,
	"ExecutableLost":          v1.Executable_UNKNOWN,
}

// ExecutableAllows reports whether the life cycle lets an event happen in a state.
func ExecutableAllows(state v1.Executable_State, event proto.Message) bool {
	next, moves := executableTargets[kinds.TypeOf(event)]
	return !moves || slices.Contains(executableTransitions[state], next)
}

func newExecutable(e *v1.ExecutableCreated) *v1.Executable {
	return &v1.Executable{
		Metadata: &v1.Metadata{Labels: e.GetLabels(), Annotations: e.GetAnnotations()},
		Spec:     e.GetSpec(),
		Status: &v1.ExecutableStatus{
			State: v1.Executable_PENDING, HealthStatus: v1.Health_CAUTION, Attempt: 1,
			Worker: e.GetWorker(), PendingDeadline: e.GetPendingDeadline(), Replica: e.GetReplica(), Limits: e.GetLimits(),
		},
	}
}

func updateExecutable(run *v1.Executable, event proto.Message) effect {
	s := run.GetStatus()
	if !ExecutableAllows(s.GetState(), event) {
		return illegal
	}
	if next, moves := executableTargets[kinds.TypeOf(event)]; moves {
		s.State, s.Message, s.HealthStatus, s.PendingDeadline = next, "", v1.Health_CAUTION, nil
	}
	switch e := event.(type) {
	case *v1.ExecutableUpdated:
		run.Metadata.Labels, run.Metadata.Annotations, run.Spec = e.GetLabels(), e.GetAnnotations(), e.GetSpec()
		if s.GetState() == v1.Executable_PENDING {
			s.Attempt, s.Limits = s.GetAttempt()+1, cmp.Or(e.GetLimits(), s.GetLimits())
		}
	case *v1.ExecutableWaiting:
		s.Message = e.GetMessage()
	case *v1.ExecutablePlaced:
		s.Worker, s.Limits, s.Message = e.GetWorker(), e.GetLimits(), ""
	case *v1.ExecutableStarting, *v1.ExecutableStopping:
	case *v1.ExecutableStarted:
		noteLaunch(s, e.GetLaunch())
		if len(run.GetSpec().GetHealthProbes()) == 0 {
			s.HealthStatus = v1.Health_HEALTHY
		}
	case *v1.ExecutableProbed:
		s.HealthStatus, s.HealthProbeResults = e.GetProbes().GetHealthStatus(), e.GetProbes().GetResults()
	case *v1.ExecutableProcessChanged:
		s.Pid = e.GetPid()
	case *v1.ExecutableStopRequested:
		run.Spec.Stop, s.StopMethod = true, e.GetMethod()
	case *v1.ExecutableFinished:
		if e.GetLaunch() != nil {
			noteLaunch(s, e.GetLaunch())
		}
		noteEnding(s, e.GetEnding())
	case interface{ GetEnding() *v1.Ending }:
		noteEnding(s, e.GetEnding())
	case *v1.ExecutableRetired:
		retire(run)
		s.CollectTime = e.GetCollectTime()
	case *v1.ExecutableDeleteRequested:
		retire(run)
		s.Deleting, s.CollectTime = true, nil
	case *v1.ExecutableDeleted:
		return deleted
	default:
		return illegal
	}
	return updated
}

func noteLaunch(s *v1.ExecutableStatus, launch *v1.Launch) {
	s.ExecutionType, s.ExecutionId, s.Pid = launch.GetExecutionType(), launch.GetExecutionId(), launch.GetPid()
	s.StartupTimestamp, s.Message = launch.GetTime(), launch.GetMessage()
	s.EffectiveArgs, s.EffectiveEnv, s.Ports = launch.GetArgs(), launch.GetEnv(), launch.GetPorts()
	s.StdOutFile, s.StdErrFile, s.ImageDigest = launch.GetStdOutFile(), launch.GetStdErrFile(), launch.GetImageDigest()
	s.TerminalSocketPath, s.CertificateDirectory = launch.GetTerminalSocketPath(), launch.GetCertificateDirectory()
}

func noteEnding(s *v1.ExecutableStatus, ending *v1.Ending) {
	s.Message, s.CollectTime, s.Interrupted = ending.GetMessage(), ending.GetCollectTime(), ending.GetInterrupted()
	if s.GetState() == v1.Executable_UNKNOWN {
		return
	}
	s.FinishTimestamp, s.ExitSignal, s.LostOutputBytes = ending.GetTime(), ending.GetExitSignal(), ending.GetLostOutputBytes()
	s.LogBytes = ending.GetLogBytes()
	if ending != nil && ending.ExitCode != nil {
		s.ExitCode = new(ending.GetExitCode())
	}
	if s.GetState() == v1.Executable_FAILED_TO_START || s.GetState() == v1.Executable_FINISHED && s.GetExitCode() != 0 {
		s.HealthStatus = v1.Health_UNHEALTHY
	}
}

func retire(run *v1.Executable) {
	if replica := run.GetStatus().GetReplica(); replica != nil {
		replica.Inactive = true
		if annotations := run.GetMetadata().GetAnnotations(); annotations != nil {
			annotations[ReplicaAnnotationPrefix+"replica-state"] = "inactive"
		}
	}
}
