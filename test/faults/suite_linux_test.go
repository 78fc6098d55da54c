package faults_test

import (
	"fmt"
	"slices"
	"strconv"
	"time"

	"google.golang.org/protobuf/types/known/durationpb"

	"github.com/roost/roost/commands/client"
	v1 "github.com/roost/roost/proto/roost/v1"
)

// promise is one thing that the suite checks.
type promise string

const (
	linearUpdates promise = "updates and reads are linearizable"
	linearLeases  promise = "no lease is doubled or lost"
	oneCopy       promise = "one copy of an actor serves and saves"
	wholeWatches  promise = "watches are whole and in order"
	nothingLost   promise = "every acknowledged command is in the log"
	keptWorkers   promise = "no election loses a worker"
	keptRows      promise = "a sandbox's database has every acknowledged row"
	newestState   promise = "no reply of a sandbox comes from older state"
	sameViews     promise = "every server's views follow from its log"
)

// suite runs rounds on a world, and gathers what they break.
type suite struct {
	*world
	record
	roaming   []*client.Client
	followers []*follower
	// These are the states in which the next round begins.
	registers map[string]register
	leases    leases
	// mayLoseWorker has the spans of the rounds in which one is struck.
	mayLoseWorker [][2]time.Time

	broken map[promise][]string
}

func newSuite(w *world, counterPath string) *suite {
	w.t.Helper()
	s := &suite{world: w, registers: map[string]register{}, broken: map[promise][]string{}}
	for i := range 4 {
		s.roaming = append(s.roaming, w.roaming(i))
	}
	ctx, c := w.t.Context(), s.roaming[0]
	// The counters go on without a lost worker, so that two copies of one may be there. The ledger waits.
	_, err := c.CreateTemplate(ctx, tenant, &v1.CreateTemplateRequest{
		Metadata: &v1.Metadata{Name: template},
		Spec:     &v1.TemplateSpec{Access: v1.TemplateSpec_PUBLIC, OnWorkerLoss: v1.TemplateSpec_RESTORE, Executable: &v1.ExecutableSpec{ExecutablePath: counterPath}},
	})
	must(w.t, err)
	for _, name := range slices.Concat(registerNames, counterNames) {
		made, err := c.CreateActor(ctx, tenant, &v1.CreateActorRequest{Metadata: &v1.Metadata{Name: name}, Spec: &v1.ActorSpec{Template: template}})
		must(w.t, err)
		s.registers[name] = registerOf(made.GetActor())
	}
	_, err = c.CreatePool(ctx, tenant, &v1.CreatePoolRequest{Metadata: &v1.Metadata{Name: pool}, Spec: &v1.PoolSpec{LeaseTtl: durationpb.New(time.Hour)}})
	must(w.t, err)
	for i := range itemCount {
		_, err = c.CreateItem(ctx, tenant, &v1.CreateItemRequest{Metadata: &v1.Metadata{Name: strconv.Itoa(i)}, Spec: &v1.ItemSpec{Pool: pool}})
		must(w.t, err)
	}
	s.createLedger()
	s.followers = []*follower{w.watch("the first watch", w.roaming(1)), w.watch("the second watch", w.roaming(2)), w.subscribe()}
	return s
}

func (s *suite) report(p promise, format string, args ...any) {
	s.broken[p] = append(s.broken[p], fmt.Sprintf(format, args...))
}

// round judges its own updates and leases, since the cost of that grows with the square of a history.
func (s *suite) round(f fault) {
	s.t.Helper()
	began := time.Now()
	func() {
		defer s.startLoad(&s.record, s.roaming)()
		s.load.awaitProgress()
		f.strike(s.world)
		s.awaitWhole()
		s.load.awaitProgress()
	}()
	if f.losesWorker {
		s.mayLoseWorker = append(s.mayLoseWorker, [2]time.Time{began, time.Now()})
	}

	s.judgeLedger(f)
	// The last reads end this history, and say where the next begins.
	last, registers, leased := caller{load: s.load}, map[string]register{}, leases{}
	for _, name := range registerNames {
		var err error
		registers[name], err = last.readRegister(s.t.Context(), s.roaming[0], name)
		must(s.t, err)
	}
	for i := range itemCount {
		item, err := last.readItem(s.t.Context(), s.roaming[0], i)
		must(s.t, err)
		leased[i].owner, leased[i].fence = item.GetStatus().GetOwner(), item.GetStatus().GetFence()
	}
	for _, name := range s.load.registers.faulty(func(name string) register { return s.registers[name] }) {
		s.report(linearUpdates, "actor %s under %s", name, f.name)
	}
	for range s.load.leases.faulty(func(string) leases { return s.leases }) {
		s.report(linearLeases, "under %s", f.name)
	}
	s.registers, s.leases = registers, leased
}

// judge checks what spans all rounds.
func (s *suite) judge() {
	s.t.Helper()
	var end uint64
	for _, each := range s.servers {
		report, err := each.own.Verify(s.t.Context())
		if end = max(end, report.GetViewsPosition()); err != nil {
			s.report(sameViews, "%s: %v", each.name, err)
		}
	}
	// The change stream is compared with the watches, and all else with the change stream.
	log, err := s.followers[len(s.followers)-1].upTo(s.world, end)
	for _, f := range s.followers {
		if changes, err := f.upTo(s.world, end); err != nil {
			s.report(wholeWatches, "%v", err)
		} else if !slices.Equal(changes, log) {
			s.report(wholeWatches, "%s differs from the change stream", f.name)
		}
	}
	if err == nil {
		s.judgeCommands(log)
		s.judgeActors(log)
	}
}

func (s *suite) judgeCommands(log []seen) {
	for id, acknowledged := range s.acknowledged.Range {
		if position, _ := acknowledged.(uint64); position > uint64(len(log)) || log[position-1].cause != id {
			s.report(nothingLost, "command %s is not at position %d", id, position)
		}
	}
}

func (s *suite) judgeActors(log []seen) {
	for _, change := range log {
		if change.dataLoss {
			// It holds from some time after the worker's last answer, and before the next start's first.
			s.counters.addBetween(change.name, change.time.Add(-time.Second), change.time, loss{})
		}
		struck := slices.ContainsFunc(s.mayLoseWorker, func(span [2]time.Time) bool { return change.time.After(span[0]) && change.time.Before(span[1]) })
		if change.eventType == "WorkerLost" && !struck {
			s.report(keptWorkers, "%s at position %d", change.name, change.position)
		}
	}
	for _, name := range s.counters.faulty(func(string) counter { return counter{} }) {
		s.report(oneCopy, "actor %s", name)
	}
}
