package host

import (
	"context"
	"errors"
	"fmt"
	"os"
	"strings"

	"go.uber.org/zap"
	"golang.org/x/sync/errgroup"

	"github.com/roost/roost/proto/apierr"
	"github.com/roost/roost/proto/kinds"
	v1 "github.com/roost/roost/proto/roost/v1"
	"github.com/roost/roost/workers/internal/disk"
	"github.com/roost/roost/workers/internal/launch"
	"github.com/roost/roost/workers/internal/sandbox"
)

// starter is one attempt's way to a ready program.
type starter struct {
	*tender
	actor       *v1.Actor
	template    *v1.Template
	volumes     []launch.Path
	confidences *v1.Confidences
	logs        *v1.KeptLogs
	envFiles    map[string]string
	noSpare     bool
}

// start goes by the first that the actor has: state on this worker, its latest snapshot,
// its template's golden snapshot, nothing.
func (t *tender) start(ctx context.Context, actor *v1.Actor) (*v1.ActorStarted, error) {
	brief, err := t.agent.config.Server.Brief(ctx, kinds.RefOf(actor), t.uid)
	if err != nil {
		return nil, err
	}
	if brief.GetTemplate() == nil {
		return nil, apierr.New(v1.Error_ABORTED, "the actor has been deleted")
	}
	if fault := brief.GetConfidences().GetFault(); fault != "" {
		return nil, programFault("did not start: %s", fault)
	}
	s := starter{tender: t, actor: actor, template: withOwnEnv(brief), confidences: brief.GetConfidences(), envFiles: envFiles(brief), logs: brief.GetLogs()}
	if s.volumes, err = t.agent.prepareVolumes(actor, s.template); err != nil {
		return nil, err
	}
	if s.volumes, err = t.takeCode(ctx, brief.GetBundle(), s.volumes); err != nil {
		return nil, err
	}
	// Here, so that it does not count against the start's own time.
	if err := t.agent.launcher.FetchImage(ctx, s.order(ctx)); err != nil && s.template.GetSpec().GetExecutable().GetExecutionType() == v1.ExecutableSpec_SANDBOX {
		return nil, programFault("did not start: %v", err)
	}
	if t.hasUnsaved(actor) {
		return s.fromFolder(ctx)
	}
	if golden := brief.GetGolden(); golden != nil && !actor.GetStatus().GetStartOptions().GetBoot() {
		started, err := s.fromSnapshot(ctx, golden, v1.ActorStarted_GOLDEN)
		if err == nil || ctx.Err() != nil {
			return started, err
		}
		t.kill()
		t.logger.Warn("the golden snapshot is of no use here, so the program starts afresh; prepare the template again", zap.Error(err))
	}
	if brief.GetLatest() == nil {
		return s.fromSnapshot(ctx, nil, v1.ActorStarted_EMPTY)
	}
	return s.fromSnapshot(ctx, brief.GetLatest(), v1.ActorStarted_SNAPSHOT)
}

func (s starter) order(ctx context.Context) launch.Order {
	order := s.agent.orderFor(ctx, s.actor, s.template, s.volumes)
	order.Confidences, order.NoSpare = s.confidences, s.noSpare
	return order
}

func (s starter) fromFolder(ctx context.Context) (*v1.ActorStarted, error) {
	started := &v1.ActorStarted{Source: v1.ActorStarted_UNSAVED, DataAttempt: s.actor.GetStatus().GetDataAttempt()}
	switch checkpoint := s.folder.checkpoint(); {
	case checkpoint.Exists() && checkpoint.Verify() == nil:
		started.Source = v1.ActorStarted_CHECKPOINT
		return started, s.restoreOrBoot(ctx, started)
	case checkpoint.Exists():
		noteLoss(started, "its memory was damaged on the worker's disk, so the program started afresh over its data directory")
	case s.template.GetSpec().SuspendsMemory():
		noteLoss(started, "its memory was lost in a crash, so the program started afresh over its data directory; a revert goes back to a snapshot's memory")
	}
	return started, s.run(ctx, started, false)
}

// fromSnapshot takes nil for an empty data directory.
func (s starter) fromSnapshot(ctx context.Context, snapshot *v1.Snapshot, source v1.ActorStarted_Source) (*v1.ActorStarted, error) {
	started, err := s.unpackAndRun(ctx, snapshot, source)
	if s.noSpare = errors.Is(err, launch.ErrInSpare); !s.noSpare {
		return started, err
	}
	s.logger.Warn("the wake is tried again without a spare sandbox", zap.Error(err))
	return s.unpackAndRun(ctx, snapshot, source)
}

func (s starter) unpackAndRun(ctx context.Context, snapshot *v1.Snapshot, source v1.ActorStarted_Source) (*v1.ActorStarted, error) {
	started := &v1.ActorStarted{Source: source, DataAttempt: s.actor.GetStatus().GetAttempt()}
	if s.actor.GetStatus().GetUnsavedOn() == s.agent.config.Name {
		noteLoss(started, "the data directory was gone from the worker, so the work since the latest snapshot is lost")
	}
	if !s.rescue() {
		return nil, errors.New("the worker cannot set older data of the actor aside; its log says why")
	}
	if err := s.clearFolder(s.logs); err != nil {
		return nil, err
	}
	// Under another name at first, so that a data directory is never half restored.
	draft := s.folder.data() + ".partial"
	if err := errors.Join(os.MkdirAll(draft, 0o700), s.folder.noteLineage(s.actor, started.GetDataAttempt(), false)); err != nil {
		return nil, err
	}
	if snapshot != nil {
		if err := s.restore(ctx, snapshot, draft); err != nil {
			return nil, s.snapshotFault(fmt.Sprintf("restoring snapshot %q", snapshot.GetMetadata().GetName()), err)
		}
	}
	switch err := os.Rename(draft, s.folder.data()); {
	case err != nil:
		return nil, err
	case source == v1.ActorStarted_GOLDEN:
		return started, s.run(ctx, started, true)
	case !s.takesMemory(snapshot):
	case s.folder.checkpoint().Exists() && s.template.GetSpec().SuspendsMemory():
		return started, s.restoreOrBoot(ctx, started)
	case snapshot != nil && s.template.GetSpec().SuspendsMemory() && s.template.GetSpec().GetExecutable().NeedsSandbox():
		noteLoss(started, fmt.Sprintf("snapshot %q has no memory, so the program started afresh over its data directory", snapshot.GetMetadata().GetName()))
	}
	return started, s.run(ctx, started, false)
}

// restoreOrBoot drops the actor's memory only if its template or its caller has said so.
func (s starter) restoreOrBoot(ctx context.Context, started *v1.ActorStarted) error {
	err := s.run(ctx, started, true)
	if err == nil || ctx.Err() != nil || errors.Is(err, launch.ErrInSpare) {
		return err
	}
	allowed := errors.Is(err, sandbox.ErrMismatch) && s.template.GetSpec().GetSnapshots().GetOnMismatch() == v1.SnapshotPolicy_COLD_BOOT
	cause := apierr.From(err).GetMessage()
	if !allowed && !s.actor.GetStatus().GetStartOptions().GetMayDropMemory() {
		return apierr.New(apierr.Code(err), "%s; mend that or select another worker, or resume with `force` to start it afresh over its data directory", cause)
	}
	s.kill()
	noteLoss(started, "its memory is dropped, and it started afresh over its data directory: "+cause)
	return s.run(ctx, started, false)
}

func noteLoss(started *v1.ActorStarted, loss string) {
	started.DataLoss = strings.TrimPrefix(started.GetDataLoss()+"; "+loss, "; ")
}

// run returns once the program is ready.
func (s starter) run(ctx context.Context, started *v1.ActorStarted, fromMemory bool) error {
	timeout := s.agent.startTimeout(s.template)
	inTime, cancel := context.WithTimeout(ctx, timeout)
	defer cancel()
	p, err := s.launch(inTime, fromMemory, started.GetSource() == v1.ActorStarted_CHECKPOINT)
	if err != nil {
		return notStarted{programFault("did not start: %v", err), err}
	}
	s.set(func() { s.program = p })
	s.agent.heedLease(p)
	// Requests come only once the log says RUNNING, and must find the program then.
	s.beginVisit(s.actor, true)
	// Once the log says started, this directory outranks the snapshot, so a power
	// cut must not be able to tear it. The program starts up meanwhile.
	starting, startingCtx := errgroup.WithContext(ctx)
	if source := started.GetSource(); source == v1.ActorStarted_SNAPSHOT || source == v1.ActorStarted_GOLDEN {
		starting.Go(func() error { return disk.SyncTree(startingCtx, s.folder.data()) })
	}
	starting.Go(func() error { return p.awaitReady(inTime, s.visit.probes, timeout) })
	err = starting.Wait()
	p.ready = err == nil
	return err
}

// launch takes onlyCopy if the checkpoint is in no snapshot.
func (s starter) launch(ctx context.Context, fromMemory, onlyCopy bool) (*program, error) {
	order, checkpoint := s.order(ctx), string(s.folder.checkpoint())
	if err := errors.Join(s.folder.writeIdentity(s.actor), s.folder.writeEnv(s.envFiles), os.RemoveAll(s.folder.spent())); err != nil {
		return nil, err
	}
	if err := s.door.addTo(&order); err != nil {
		return nil, err
	}
	// Whichever way the program starts, its data will no longer go with this memory.
	if err := os.Rename(checkpoint, s.folder.spent()); err != nil && (fromMemory || !errors.Is(err, os.ErrNotExist)) {
		return nil, err
	}
	if !fromMemory {
		return s.agent.launch(ctx, order, s.template)
	}
	if order.Memory, order.HomeIsCopy = s.folder.spent(), !onlyCopy; onlyCopy {
		var cancel context.CancelFunc
		ctx, cancel = context.WithTimeout(s.agent.patient, order.StartTimeout) // a newer order must find it whole
		defer cancel()
	}
	p, err := s.agent.launch(ctx, order, s.template)
	if err != nil {
		err = errors.Join(err, os.Rename(s.folder.spent(), checkpoint))
	}
	return p, err
}

// notStarted is a fault of the program that keeps its cause.
type notStarted struct{ fault, cause error } //nolint:errname // it reads as what it says

func (n notStarted) Error() string   { return n.fault.Error() }
func (n notStarted) Unwrap() []error { return []error{n.fault, n.cause} }
