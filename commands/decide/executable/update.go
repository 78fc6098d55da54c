package executable

import (
	"cmp"
	"slices"

	"google.golang.org/protobuf/proto"

	"github.com/roost/roost/commands/decision/rules"
	"github.com/roost/roost/proto/apierr"
	v1 "github.com/roost/roost/proto/roost/v1"
)

func validateUpdate(request *v1.UpdateExecutableRequest, violations *apierr.Faults) {
	if request.GetSpec() != nil {
		rules.CheckExecutable("spec", request.GetSpec(), violations)
	}
}

// update stores the new spec. It has no effect on the program of a run that has left PENDING.
func update(p *Plan, run *v1.Executable, request *v1.UpdateExecutableRequest) error {
	metadata, err := rules.Revised(p.stamp.Ref, run.GetMetadata(), request.GetMetadata())
	if err != nil {
		return err
	}
	spec := proto.CloneOf(cmp.Or(request.GetSpec(), run.GetSpec()))
	if err := checkFrozen(run.GetSpec(), spec); err != nil {
		return err
	}
	// A stop has an event of its own, unless there is nothing left to stop.
	stops := spec.GetStop()
	if !run.GetStatus().GetState().Ended() {
		spec.Stop = run.GetSpec().GetStop()
	}
	if !proto.Equal(spec, run.GetSpec()) || !rules.SameMetadata(metadata, run.GetMetadata()) {
		updated := &v1.ExecutableUpdated{Labels: metadata.GetLabels(), Annotations: metadata.GetAnnotations(), Spec: spec}
		if run.GetStatus().GetWorker() != "" && !run.GetSpec().MaySandbox() {
			updated.Limits = p.limitsOf(spec)
		}
		p.record(p.stamp.Ref, updated)
	}
	if stops {
		p.stop(run, &v1.StopMethod{}, p.collectTime(run))
	}
	return nil
}

func checkFrozen(old, next *v1.ExecutableSpec) error {
	var violations apierr.Faults
	frozen := func(path string, same bool) {
		if !same {
			violations.Add(path, "cannot be changed; create a new executable")
		}
	}
	frozen("spec.ambientEnvironment.behavior", old.GetAmbientEnvironment().GetBehavior() == next.GetAmbientEnvironment().GetBehavior())
	sameProbe := func(a, b *v1.HealthProbe) bool { return proto.Equal(a, b) }
	frozen("spec.healthProbes", slices.EqualFunc(old.GetHealthProbes(), next.GetHealthProbes(), sameProbe))
	frozen("spec.pemCertificates", proto.Equal(old.GetPemCertificates(), next.GetPemCertificates()))
	frozen("spec.sandbox", proto.Equal(old.GetSandbox(), next.GetSandbox()))
	if old.GetStop() && !next.GetStop() {
		violations.Add("spec.stop", "cannot go back to false, since a run is never restarted; create a new executable")
	}
	return violations.Err()
}
