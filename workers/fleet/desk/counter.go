package desk

import (
	"cmp"
	"context"
	"errors"
	"io"
	"os"
	"slices"
	"time"

	"github.com/roost/roost/events/blob"
	"github.com/roost/roost/projections/views"
	"github.com/roost/roost/proto/apierr"
	"github.com/roost/roost/proto/kinds"
	v1 "github.com/roost/roost/proto/roost/v1"
	"github.com/roost/roost/proto/sys/disk"
	"github.com/roost/roost/proto/sys/retry"
	"github.com/roost/roost/proto/sys/waits"
	"github.com/roost/roost/workers/snapshots"
)

// Counter is the desk as one worker sees it. It gives out only what that worker's own work needs.
type Counter struct {
	*Desk
	worker string
}

// For returns a worker's counter.
func (d *Desk) For(worker string) Counter { return Counter{d, worker} }

// Brief is empty if there is no such actor with that uid.
func (c Counter) Brief(ctx context.Context, ref kinds.Ref, uid string) (*v1.ActorBrief, error) {
	brief := &v1.ActorBrief{}
	var status *v1.ActorStatus
	err := c.Store.Read(func(s views.State) {
		switch actor := s.Actor(ref.Tenant, ref.Name); {
		case actor.GetMetadata().GetUid() != uid:
		case !actor.GetStatus().Concerns(c.worker):
			brief.Template = &v1.Template{}
		default:
			// Without a template the worker would take the actor for deleted, and remove what it keeps of it.
			status, brief.Template = actor.GetStatus(), cmp.Or(s.TemplateOf(actor), &v1.Template{})
			brief.Bundle, brief.Env = s.BundleOf(brief.GetTemplate()), actor.GetSpec().GetEnv()
			if source := s.Get(sourceOf(s, actor)); status.GetLatestSnapshot() != "" {
				brief.Latest, _ = source.(*v1.Snapshot)
			} else {
				brief.Golden, _ = source.(*v1.Snapshot)
			}
			brief.Recoverable = recoverable(s, actor)
			if previous := previousTemplate(s, actor); previous != nil {
				brief.Previous = &v1.ActorBrief{Template: previous, Bundle: s.BundleOf(previous), Env: brief.GetEnv()}
			}
		}
	})
	switch latest := status.GetLatestSnapshot(); {
	case err != nil:
		return nil, err
	case latest != "" && brief.GetLatest() == nil:
		return nil, apierr.New(v1.Error_DATA_LOSS, "snapshot %q is not on record", latest)
	case status.Host() != c.worker:
		return brief, nil
	case status.GetGolden():
		return brief, c.addImagePull(brief)
	case status.GetState() == v1.Actor_RESUMING:
		brief.Logs = c.logsFor(ctx, ref, uid, status)
	}
	// A worker that adopts a program needs them too, to keep them out of what it quotes of its output.
	err = c.addSecrets(ref.Tenant, brief)
	if err == nil && brief.GetPrevious() != nil {
		err = c.addSecrets(ref.Tenant, brief.GetPrevious())
	}
	if len(brief.GetConfidences().GetSettings())+len(brief.GetEnv()) > 0 || status.GetRestarting() {
		brief.Golden = nil // its environment would lack them, or it is to start afresh
	}
	return brief, err
}

func (c Counter) addSecrets(tenant string, brief *v1.ActorBrief) (err error) {
	brief.Confidences, err = c.Confide(tenant, &v1.ExecutableSpec{Env: brief.GetTemplate().GetSpec().GetExecutable().EnvWith(brief.GetEnv())})
	if err != nil {
		return err
	}
	return c.addImagePull(brief)
}

// sourceOf names the snapshot that an actor would start from. It has no name if there is none.
// A golden snapshot serves only a template that asks for it, and only that template's own tenant.
func sourceOf(s views.State, actor *v1.Actor) kinds.Ref {
	tenant, name := actor.GetMetadata().GetTenant(), actor.GetStatus().GetLatestSnapshot()
	if template := s.TemplateOf(actor); name == "" && template.GetSpec().GetSnapshots().GetGolden() && template.GetMetadata().GetTenant() == tenant {
		name = template.GetStatus().GetGoldenSnapshot()
	}
	return kinds.Snapshot.Ref(tenant, name)
}

// memoryTemplate is the template whose memory the actor's latest snapshot holds. It is nil if there is no memory, or no such template any more.
func memoryTemplate(s views.State, actor *v1.Actor) *v1.Template {
	name := actor.GetStatus().GetLatestSnapshot()
	if name == "" {
		return nil
	}
	latest := s.Snapshot(actor.GetMetadata().GetTenant(), name)
	if latest.GetSpec().GetContent().GetScope() != v1.SnapshotSpec_FULL {
		return nil
	}
	return s.TemplateOfSnapshot(latest)
}

// previousTemplate is that of a saved program which a start drops, and so first wakes for its SIGTERM. It is nil if there is none.
func previousTemplate(s views.State, actor *v1.Actor) *v1.Template {
	status, saved := actor.GetStatus(), memoryTemplate(s, actor)
	goesOn := !status.GetStartOptions().GetColdBoot() && saved.GetMetadata().GetUid() == s.TemplateOf(actor).GetMetadata().GetUid()
	if status.GetState() != v1.Actor_RESUMING || goesOn {
		return nil
	}
	return saved
}

// recoverable reports whether an actor whose program has crashed may go on from the memory in its latest
// snapshot. One with volumes may not: they are in no snapshot, so nothing tells whether they have changed.
func recoverable(s views.State, actor *v1.Actor) bool {
	status := actor.GetStatus()
	if status.GetUnsavedOn() == "" || status.GetRecovery() == v1.Recovery_RULED_OUT || len(status.GetVolumes()) > 0 {
		return false
	}
	saved := memoryTemplate(s, actor)
	return saved != nil && saved.GetMetadata().GetUid() == s.TemplateOf(actor).GetMetadata().GetUid()
}

// Executable returns what it takes to reach one, or nil if there is none.
func (c Counter) Executable(_ context.Context, ref kinds.Ref) (peer *v1.Executable, err error) {
	err = c.Store.Read(func(s views.State) {
		if run := s.Executable(ref.Tenant, ref.Name); run != nil {
			peer = &v1.Executable{
				Metadata: &v1.Metadata{Tenant: ref.Tenant, Name: ref.Name, Uid: run.GetMetadata().GetUid()},
				Status:   &v1.ExecutableStatus{State: run.GetStatus().GetState(), Ports: run.GetStatus().GetPorts()},
			}
		}
	})
	return peer, err
}

// Confidences is empty unless the executable with that uid is the worker's, and has not ended.
func (c Counter) Confidences(_ context.Context, ref kinds.Ref, uid string) (*v1.Confidences, error) {
	var run *v1.Executable
	err := c.Store.Read(func(s views.State) { run = s.Executable(ref.Tenant, ref.Name) })
	if status := run.GetStatus(); err != nil || run.GetMetadata().GetUid() != uid || status.GetWorker() != c.worker || status.GetState().Ended() {
		return &v1.Confidences{}, err
	}
	confidences, err := c.Confide(ref.Tenant, run.GetSpec())
	if err != nil {
		return nil, err
	}
	confidences.ImagePull, err = c.ImagePull(ref.Tenant, run.GetSpec().GetSandbox())
	return confidences, err
}

// Receive stores the archive of an actor's pending snapshot, or of its salvaged data, and returns
// its area and content. It returns ABORTED for any attempt but the current one.
func (c Counter) Receive(ctx context.Context, actor kinds.Ref, uid string, attempt uint64, scope v1.SnapshotSpec_Scope, write func(io.Writer) error) (*v1.SnapshotSpec, error) {
	place, err := c.pendingPlace(actor, uid, attempt)
	if err != nil {
		return nil, err
	}
	if _, busy := c.receiving.LoadOrStore(place, true); busy {
		return nil, apierr.New(v1.Error_UNAVAILABLE, "an earlier upload of snapshot %q has yet to end", place.Name)
	}
	defer c.receiving.Delete(place)
	content, err := c.Snapshots.Store(ctx, place, scope, write)
	return &v1.SnapshotSpec{Area: place.Area, Content: content}, err
}

func (c Counter) pendingPlace(ref kinds.Ref, uid string, attempt uint64) (place snapshots.Place, err error) {
	err = c.Store.Read(func(s views.State) {
		actor := s.Actor(ref.Tenant, ref.Name)
		status := actor.GetStatus()
		place.Area = s.Tenant(ref.Tenant).GetMetadata().GetUid()
		switch {
		case actor.GetMetadata().GetUid() != uid:
		case attempt == v1.SalvageAttempt && status.SalvageWorker() == c.worker:
			place.Name = status.GetSalvageUpload().GetSnapshot()
		case attempt == status.GetAttempt() && status.GetWorker() == c.worker:
			place.Name = status.GetPendingSnapshot()
		}
	})
	if err == nil && place.Name == "" {
		err = apierr.New(v1.Error_ABORTED, "%s no longer wants a snapshot of attempt %d from worker %q", ref, attempt, c.worker)
	}
	return place, err
}

// Fetch returns a snapshot's archive, if an actor on the worker needs it.
func (c Counter) Fetch(ctx context.Context, ref kinds.Ref) (blob.Object, error) {
	needed := false
	err := c.Store.Read(func(s views.State) {
		needed = slices.ContainsFunc(s.ActorsOn(c.worker), func(actor *v1.Actor) bool {
			return actor.GetStatus().GetWorker() == c.worker && mayFetch(s, actor, ref)
		})
	})
	if err == nil && !needed {
		err = apierr.New(v1.Error_PERMISSION_DENIED, "no actor on worker %q is waking from %s", c.worker, ref)
	}
	if err != nil {
		return nil, err
	}
	return c.Open(ctx, ref)
}

// mayFetch reports whether the actor is waking from a snapshot or with it, or has crashed and is being compared with it.
func mayFetch(s views.State, actor *v1.Actor, ref kinds.Ref) bool {
	switch actor.GetStatus().GetState() {
	case v1.Actor_RESUMING:
		return sourceOf(s, actor) == ref || kinds.RefOf(s.BundleOf(s.TemplateOf(actor))) == ref || kinds.RefOf(s.BundleOf(previousTemplate(s, actor))) == ref
	case v1.Actor_SUSPENDING:
		return sourceOf(s, actor) == ref && recoverable(s, actor)
	default:
		return false
	}
}

// Save stores a data directory or a checkpoint on this machine as an actor's pending snapshot.
func (c Counter) Save(ctx context.Context, actor *v1.Actor, scope v1.SnapshotSpec_Scope, from string) (stored *v1.SnapshotSpec, err error) {
	err = outlast(ctx, func() error {
		stored, err = c.Receive(ctx, kinds.RefOf(actor), actor.GetMetadata().GetUid(), actor.GetStatus().GetAttempt(), scope,
			func(to io.Writer) error { return snapshots.Pack(ctx, to, from) })
		return err
	})
	return stored, err
}

// Restore fills an empty directory on this machine.
func (c Counter) Restore(ctx context.Context, snapshot *v1.Snapshot, into string) error {
	return outlast(ctx, func() error {
		file, err := c.Open(ctx, kinds.RefOf(snapshot))
		if err != nil {
			return err
		}
		if err = errors.Join(snapshots.Unpack(ctx, file, snapshot, into), file.Close()); apierr.Code(err) == v1.Error_UNAVAILABLE {
			return cmp.Or(errors.Join(disk.RemoveAll(into), os.Mkdir(into, 0o700)), err)
		}
		return err
	})
}

// outlast tries again, until ctx ends, while the snapshot store is out of reach.
func outlast(ctx context.Context, try func() error) error {
	const firstDelay, lastDelay = 50 * time.Millisecond, 2 * time.Second
	for delay := firstDelay; ; delay = min(2*delay, lastDelay) {
		if err := try(); apierr.Code(err) != v1.Error_UNAVAILABLE {
			return err
		}
		if err := waits.Sleep(ctx, retry.Jitter(delay)); err != nil {
			return err
		}
	}
}
