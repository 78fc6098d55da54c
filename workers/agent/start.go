package agent

import (
	"cmp"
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
	"github.com/roost/roost/proto/sys/disk"
	"github.com/roost/roost/workers/runtime/image"
	"github.com/roost/roost/workers/runtime/launch"
	"github.com/roost/roost/workers/runtime/sandbox"
)

// starter is one attempt's way to a ready program.
type starter struct {
	*tender
	actor    *v1.Actor
	brief    *v1.ActorBrief
	template *v1.Template
	// volumes are the actor's own, and paths has the template's code too.
	volumes, paths []launch.Path
	noSpare        bool
}

// dataGone is the fault of an actor whose worker lacks the unsaved work that the log places there.
const dataGone = "the data directory with its unsaved work is gone from the worker; bring that back or, to go on from its latest snapshot, revert the actor or resume it with `force`"

// start goes by the first that the actor has: state on this worker, its latest snapshot,
// its template's golden snapshot, a start that was made ahead, nothing.
func (t *tender) start(ctx context.Context, actor *v1.Actor) (*v1.ActorStarted, error) {
	s, err := t.newStarter(ctx, actor)
	if err != nil {
		return nil, err
	}
	status, options := actor.GetStatus(), actor.GetStatus().GetStartOptions()
	switch {
	case t.hasUnsaved(actor):
		return s.fromFolder(ctx)
	case status.GetUnsavedOn() == t.agent.config.Name && !options.GetMayDropUnsaved() && !options.GetMayDropMemory():
		return nil, apierr.Precondition("%s", dataGone)
	}
	defer t.agent.prestarts.yield()()
	switch latest := s.brief.GetLatest(); {
	case latest != nil:
		return s.fromSnapshot(ctx, latest, v1.ActorStarted_SNAPSHOT)
	case options.GetBoot():
	case s.brief.GetGolden() != nil:
		started, err := s.fromSnapshot(ctx, s.brief.GetGolden(), v1.ActorStarted_GOLDEN)
		if err == nil || ctx.Err() != nil {
			return started, err
		}
		t.kill()
		t.logger.Warn("the golden snapshot is of no use here, so the program starts afresh; prepare the template again", zap.Error(err))
	default:
		return s.firstStart(ctx)
	}
	return s.fromSnapshot(ctx, nil, v1.ActorStarted_EMPTY)
}

func (t *tender) newStarter(ctx context.Context, actor *v1.Actor) (s starter, _ error) {
	brief, err := t.agent.config.Server.Brief(ctx, kinds.RefOf(actor), t.uid)
	if err != nil {
		return s, err
	}
	if brief.GetTemplate() == nil {
		return s, apierr.New(v1.Error_ABORTED, "the actor has been deleted")
	}
	if fault := brief.GetConfidences().GetFault(); fault != "" {
		return s, programFault("did not start: %s", fault)
	}
	s = starter{tender: t, actor: actor, brief: brief, template: withOwnEnv(brief)}
	if s.volumes, err = t.agent.prepareVolumes(actor, s.template); err != nil {
		return s, err
	}
	if s.paths, err = t.takeCode(ctx, brief.GetBundle(), s.volumes); err != nil {
		return s, err
	}
	return s, s.fetchImage(ctx)
}

// fetchImage comes before a launch, so that it does not count against the start's own time.
func (s starter) fetchImage(ctx context.Context) error {
	err := s.agent.launcher.FetchImage(ctx, s.order(ctx))
	switch {
	case err == nil || s.template.GetSpec().GetExecutable().GetExecutionType() != v1.ExecutableSpec_SANDBOX:
		return nil
	case errors.Is(err, image.ErrUnavailable):
		return notStarted{programFault("did not start: %v", err), errFetchTimeout}
	default:
		return programFault("did not start: %v", err)
	}
}

func (s starter) order(ctx context.Context) launch.Order {
	order := s.agent.orderFor(ctx, s.folder, s.actor, s.template, s.paths)
	order.Confidences, order.NoSpare = s.brief.GetConfidences(), s.noSpare
	return order
}

func (s starter) fromFolder(ctx context.Context) (*v1.ActorStarted, error) {
	if err := s.checkDisk(); err != nil {
		return nil, err
	}
	started := &v1.ActorStarted{Source: v1.ActorStarted_UNSAVED, DataAttempt: s.actor.GetStatus().GetDataAttempt(), Killed: s.folder.has(flagKilled)}
	switch checkpoint := s.folder.checkpoint(); {
	case checkpoint.Exists() && checkpoint.Verify() == nil:
		started.Source = v1.ActorStarted_CHECKPOINT
		return started, s.restoreOrBoot(ctx, started)
	case checkpoint.Exists():
		noteLoss(started, "its memory was damaged on the worker's disk, so the program started afresh over its data directory")
	case s.template.GetSpec().SuspendsMemory():
		return started, s.recoverOrBoot(ctx, started)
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

// renewFolder empties the folder but for the logs, and has fill make the attempt's data directory.
func (s starter) renewFolder(source v1.ActorStarted_Source, logs *v1.KeptLogs, fill func(dir string) error) (*v1.ActorStarted, error) {
	status := s.actor.GetStatus()
	started := &v1.ActorStarted{Source: source, DataAttempt: status.GetAttempt()}
	if status.GetUnsavedOn() == s.agent.config.Name && status.HasUnsavedWork() {
		noteLoss(started, "the data directory was gone from the worker, so the work since the latest snapshot is lost")
	}
	if !s.rescue() {
		return nil, errors.New("the worker cannot set older data of the actor aside; its log says why")
	}
	if err := s.clearFolder(logs); err != nil {
		return nil, err
	}
	// Under another name at first, so that a data directory is never half restored.
	draft := s.folder.data() + ".partial"
	noted := lineage{Template: s.actor.CurrentTemplate(), TemplateUID: s.template.GetMetadata().GetUid(), Attempt: started.GetDataAttempt()}
	if err := errors.Join(os.MkdirAll(draft, 0o700), s.folder.writeLineage(s.actor, noted)); err != nil {
		return nil, err
	}
	if err := fill(draft); err != nil {
		return nil, err
	}
	return started, os.Rename(draft, s.folder.data())
}

func (s starter) unpackAndRun(ctx context.Context, snapshot *v1.Snapshot, source v1.ActorStarted_Source) (*v1.ActorStarted, error) {
	name, spec := snapshot.GetMetadata().GetName(), s.template.GetSpec()
	started, err := s.renewFolder(source, s.brief.GetLogs(), func(dir string) error {
		if snapshot == nil {
			return nil
		}
		if err := s.restore(ctx, snapshot, dir, s.folder.checkpoint()); err != nil {
			return markFetchTimeout(s.agent.snapshotFault(fmt.Sprintf("restoring snapshot %q", name), err), err)
		}
		return nil
	})
	sameProgram := !s.actor.GetStatus().GetStartOptions().GetColdBoot() && snapshot.GetSpec().GetTemplateUid() == s.template.GetMetadata().GetUid()
	switch hasMemory := snapshot.GetSpec().GetContent().GetScope() == v1.SnapshotSpec_FULL; {
	case err != nil:
		return nil, err
	case source == v1.ActorStarted_GOLDEN:
		return started, s.run(ctx, started, true)
	case hasMemory && sameProgram:
		return started, s.restoreOrBoot(ctx, started)
	case hasMemory:
		if err := s.stopPrevious(ctx, started); err != nil {
			return nil, err
		}
	case sameProgram && spec.SuspendsMemory() && spec.GetExecutable().NeedsSandbox():
		noteLoss(started, fmt.Sprintf("snapshot %q has no memory, so the program started afresh over its data directory", name))
	}
	return started, s.run(ctx, started, false)
}

// restoreOrBoot drops the actor's memory only if its template or its caller has said so, or if going on would lose writes.
func (s starter) restoreOrBoot(ctx context.Context, started *v1.ActorStarted) error {
	fits, err := s.fitsVolumes(ctx)
	if err != nil {
		return err
	}
	if !fits {
		noteLoss(started, newerVolumesLoss+", and the program started afresh")
		return s.run(ctx, started, false)
	}
	err = s.run(ctx, started, true)
	if err == nil || ctx.Err() != nil || errors.Is(err, launch.ErrInSpare) {
		return err
	}
	if errors.Is(err, errMovedDatabase) {
		started.Killed, _ = s.stop(s.agent.patient, 0) // the next launch ends what is left
		noteLoss(started, "the program was stopped and started afresh over its data directory: "+err.Error())
		return s.run(ctx, started, false)
	}
	if refusal := s.mayDropMemory(err); refusal != nil {
		// The restore has spent the only copy of this memory, so the program that is not ready is saved again.
		if started.GetSource() == v1.ActorStarted_CHECKPOINT && s.program.hasMemory() {
			return cmp.Or(s.checkpoint(ctx), refusal)
		}
		return refusal
	}
	s.kill()
	noteLoss(started, "its memory is dropped, and it started afresh over its data directory: "+apierr.From(err).GetMessage())
	return s.run(ctx, started, false)
}

// fitsVolumes reports whether the memory in the folder's checkpoint may go on over the actor's volumes.
func (s starter) fitsVolumes(ctx context.Context) (bool, error) {
	ctx, cancel := context.WithTimeout(ctx, s.agent.config.Timeouts.Snapshot)
	defer cancel()
	return volumesAmong(s.volumes).fit(ctx, s.actor, string(s.folder.checkpoint()))
}

var errMovedDatabase = errors.New("its saved memory does not keep inode numbers, so SQLite would lose writes to a database that it has open")

// movedDatabase returns errMovedDatabase if that holds for the program that has just been restored.
func (s starter) movedDatabase() error {
	if name := s.program.run.MovedDatabase(); name != "" {
		return fmt.Errorf("%w (%.200q)", errMovedDatabase, name)
	}
	return nil
}

// mayDropMemory returns nil if memory that could not be restored for a cause may be given up, and otherwise the start's fault.
func (s starter) mayDropMemory(cause error) error {
	byTemplate := errors.Is(cause, sandbox.ErrMismatch) && s.template.GetSpec().GetSnapshots().GetOnMismatch() == v1.SnapshotPolicy_COLD_BOOT
	if byTemplate || s.actor.GetStatus().GetStartOptions().GetMayDropMemory() {
		return nil
	}
	return apierr.New(apierr.Code(cause), "%s; mend that or select another worker, or resume with `force` to start it afresh over its data directory", apierr.From(cause).GetMessage())
}

func noteLoss(started *v1.ActorStarted, loss string) {
	started.DataLoss = strings.TrimPrefix(started.GetDataLoss()+"; "+loss, "; ")
}

// run returns once the program is ready.
func (s starter) run(ctx context.Context, started *v1.ActorStarted, fromMemory bool) error {
	timeout := s.agent.startTimeout(s.template)
	inTime, cancel := context.WithTimeout(ctx, timeout)
	defer cancel()
	p, err := s.launch(inTime, fromMemory, started.GetSource())
	if err != nil {
		return notStarted{programFault("did not start: %v", err), err}
	}
	if err := s.movedDatabase(); err != nil {
		return err
	}
	// Requests come only once the log says RUNNING, and must find the program then.
	s.beginVisit(s.actor, true)
	// Once the log says started, this directory outranks the snapshot, so a power
	// cut must not be able to tear it. The program starts up meanwhile.
	starting, startingCtx := errgroup.WithContext(ctx)
	if isCopy(started.GetSource()) {
		starting.Go(func() error { return disk.SyncTree(startingCtx, s.folder.data()) })
	}
	starting.Go(func() error { return p.awaitReady(inTime, s.visit.probes, timeout) })
	err = starting.Wait()
	p.ready = err == nil
	return err
}

// isCopy reports whether a start from a source has just filled the data directory, and could do so again.
func isCopy(source v1.ActorStarted_Source) bool {
	return source == v1.ActorStarted_SNAPSHOT || source == v1.ActorStarted_GOLDEN || source == v1.ActorStarted_PRESTARTED
}

// launch makes the tender's program, from the folder's checkpoint or afresh.
func (s starter) launch(ctx context.Context, fromMemory bool, source v1.ActorStarted_Source) (*program, error) {
	order, checkpoint := s.order(ctx), string(s.folder.checkpoint())
	onlyCopy := fromMemory && source == v1.ActorStarted_CHECKPOINT
	if err := errors.Join(s.prepareFolder(onlyCopy), s.door.addTo(&order)); err != nil {
		return nil, err
	}
	neverRan, err := volumesAmong(s.volumes).beginRun()
	if err != nil {
		return nil, err
	}
	// Whichever way the program starts, its data will no longer go with this memory.
	if err := os.Rename(checkpoint, s.folder.spent()); err != nil && (fromMemory || !errors.Is(err, os.ErrNotExist)) {
		return nil, err
	}
	if fromMemory {
		order.Memory, order.HomeIsCopy = s.folder.spent(), isCopy(source)
	}
	if onlyCopy {
		var cancel context.CancelFunc
		ctx, cancel = context.WithTimeout(s.agent.patient, order.StartTimeout) // a newer order must find it whole
		defer cancel()
	}
	p, err := s.agent.launch(ctx, order, s.template)
	if err != nil && (onlyCopy || fromMemory && isCopy(source)) {
		err = errors.Join(err, os.Rename(s.folder.spent(), checkpoint))
	}
	if err != nil {
		neverRan()
		return nil, err
	}
	s.folder.clear(flagKilled, flagRestoring)
	s.set(func() { s.program = p })
	s.agent.heedLease(p)
	return p, nil
}

// prepareFolder takes onlyCopy if the checkpoint is in no snapshot.
func (s starter) prepareFolder(onlyCopy bool) error {
	sandboxed := s.template.GetSpec().GetExecutable().MaySandbox()
	err := errors.Join(s.folder.writeIdentity(s.actor.GetMetadata(), sandboxed), s.folder.writeEnv(envFiles(s.brief)), os.RemoveAll(s.folder.spent()))
	if err != nil || !sandboxed {
		return err
	}
	s.folder.clear(flagStarting, flagRestoring)
	if onlyCopy {
		return s.folder.set(flagRestoring)
	}
	return s.folder.set(flagStarting)
}

// notStarted is a fault of the program that keeps its cause.
type notStarted struct{ fault, cause error } //nolint:errname // it reads as what it says

func (n notStarted) Error() string   { return n.fault.Error() }
func (n notStarted) Unwrap() []error { return []error{n.fault, n.cause} }

// errFetchTimeout marks a start that got no image, code or snapshot in time, as in an outage of a registry or of the snapshot store.
var errFetchTimeout = errors.New("a fetch has timed out")

// markFetchTimeout returns the fault, marked if its cause is a timeout.
func markFetchTimeout(fault, cause error) error {
	if errors.Is(cause, context.DeadlineExceeded) {
		return notStarted{fault, errFetchTimeout}
	}
	return fault
}
