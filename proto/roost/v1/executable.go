package roostv1

// Ended reports whether the state is a terminal one.
func (x Executable_State) Ended() bool {
	return x == Executable_FINISHED || x == Executable_FAILED_TO_START || x == Executable_TERMINATED || x == Executable_UNKNOWN
}

// Failed reports whether the run has ended, and neither by a stop nor with exit code 0. A code that is not known is a failure.
func (x *ExecutableStatus) Failed() bool {
	return x.GetState().Ended() && x.GetState() != Executable_TERMINATED && (x.ExitCode == nil || x.GetExitCode() != 0)
}

// Active reports whether a replica set counts the run.
func (x *Replica) Active() bool { return x != nil && !x.GetInactive() }

// Wanted is the number of replicas that the spec asks for.
func (x *ReplicaSetSpec) Wanted() int {
	if x == nil || x.Replicas == nil {
		return 1
	}
	return int(x.GetReplicas())
}

// EffectiveType is the probe's type or, if it names none, that of its body.
func (x *HealthProbe) EffectiveType() HealthProbe_Type {
	switch {
	case x.GetType() != HealthProbe_TYPE_UNSPECIFIED:
		return x.GetType()
	case x.GetHttpProbe() != nil:
		return HealthProbe_HTTP
	case x.GetExecutableProbe() != nil:
		return HealthProbe_EXECUTABLE
	case x.GetTcpProbe() != nil:
		return HealthProbe_TCP
	}
	return HealthProbe_TYPE_UNSPECIFIED
}

// PortsAnnotation declares a program's ports as DCP does.
const PortsAnnotation = "service-producer"
