package fleet

import (
	"cmp"
	"context"

	"github.com/roost/roost/projections/views"
	"github.com/roost/roost/proto/apierr"
	"github.com/roost/roost/proto/kinds"
	v1 "github.com/roost/roost/proto/roost/v1"
)

// LaunchSpec returns an actor's launch spec. It is empty if there is no such actor with that uid.
func (w WorkerService) LaunchSpec(ctx context.Context, ref kinds.Ref, uid string) (*v1.ActorBrief, error) {
	spec := &v1.ActorBrief{}
	var status *v1.ActorStatus
	err := w.Store.Read(func(state views.State) {
		switch actor := state.Actor(ref.Tenant, ref.Name); {
		case actor.GetMetadata().GetUid() != uid:
		case !actor.GetStatus().Concerns(w.worker):
			spec.Template = &v1.Template{}
		default:
			status, spec = actor.GetStatus(), launchSpecOf(state, actor)
		}
	})
	switch latest := status.GetLatestSnapshot(); {
	case err != nil:
		return nil, err
	case latest != "" && spec.GetLatest() == nil:
		return nil, apierr.New(v1.Error_DATA_LOSS, "snapshot %q is not on record", latest)
	case status.Host() != w.worker:
		return spec, nil
	case status.GetGolden():
		return spec, w.addImagePull(spec)
	case status.GetState() == v1.Actor_RESUMING:
		spec.Logs = w.logsFor(ctx, ref, uid, status)
	}
	// A worker that adopts a program needs the secrets too, to keep them out of what it quotes of its output.
	err = w.addSecrets(ref.Tenant, spec)
	if err == nil && spec.GetPrevious() != nil {
		err = w.addSecrets(ref.Tenant, spec.GetPrevious())
	}
	// The program in a golden snapshot has none of the actor's own environment, and a restart asks for a new program.
	hasOwnEnv := len(spec.GetConfidences().GetSettings())+len(spec.GetEnv()) > 0
	if hasOwnEnv || status.GetRestarting() {
		spec.Golden = nil
	}
	return spec, err
}

// launchSpecOf returns the part of a launch spec that is in the views.
func launchSpecOf(state views.State, actor *v1.Actor) *v1.ActorBrief {
	// Without a template the worker would take the actor for deleted, and remove what it keeps of it.
	template := cmp.Or(state.TemplateOf(actor), &v1.Template{})
	spec := &v1.ActorBrief{
		Template: template, Bundle: state.BundleOf(template), Env: actor.GetSpec().GetEnv(), Recoverable: recoverable(state, actor),
	}
	source, _ := state.Get(sourceOf(state, actor)).(*v1.Snapshot)
	if actor.GetStatus().GetLatestSnapshot() != "" {
		spec.Latest = source
	} else {
		spec.Golden = source
	}
	if previous := previousTemplate(state, actor); previous != nil {
		spec.Previous = &v1.ActorBrief{Template: previous, Bundle: state.BundleOf(previous), Env: spec.GetEnv()}
	}
	return spec
}

// sourceOf names the snapshot that an actor would start from. It has no name if there is none.
// A golden snapshot serves only a template that asks for it, and only that template's own tenant.
func sourceOf(state views.State, actor *v1.Actor) kinds.Ref {
	tenant, name := actor.GetMetadata().GetTenant(), actor.GetStatus().GetLatestSnapshot()
	template := state.TemplateOf(actor)
	if name == "" && template.GetSpec().GetSnapshots().GetGolden() && template.GetMetadata().GetTenant() == tenant {
		name = template.GetStatus().GetGoldenSnapshot()
	}
	return kinds.Snapshot.Ref(tenant, name)
}

// memoryTemplate is the template whose memory the actor's latest snapshot holds.
// It is nil if there is no memory, or no such template any more.
func memoryTemplate(state views.State, actor *v1.Actor) *v1.Template {
	name := actor.GetStatus().GetLatestSnapshot()
	if name == "" {
		return nil
	}
	latest := state.Snapshot(actor.GetMetadata().GetTenant(), name)
	if latest.GetSpec().GetContent().GetScope() != v1.SnapshotSpec_FULL {
		return nil
	}
	return state.TemplateOfSnapshot(latest)
}

// previousTemplate is the template of a saved program that this start replaces, by a restart or an upgrade.
// The worker wakes that program first, to give it its SIGTERM. It is nil if there is none.
func previousTemplate(state views.State, actor *v1.Actor) *v1.Template {
	status, saved := actor.GetStatus(), memoryTemplate(state, actor)
	goesOn := !status.GetStartOptions().GetColdBoot() && saved.GetMetadata().GetUid() == state.TemplateOf(actor).GetMetadata().GetUid()
	if status.GetState() != v1.Actor_RESUMING || goesOn {
		return nil
	}
	return saved
}

// recoverable reports whether an actor whose program has crashed may go on from the memory in its latest
// snapshot. Its worker then checks that the data directory and the volumes are unchanged.
func recoverable(state views.State, actor *v1.Actor) bool {
	status := actor.GetStatus()
	if status.GetUnsavedOn() == "" || status.GetRecovery() == v1.Recovery_RULED_OUT {
		return false
	}
	saved := memoryTemplate(state, actor)
	return saved != nil && saved.GetMetadata().GetUid() == state.TemplateOf(actor).GetMetadata().GetUid()
}
