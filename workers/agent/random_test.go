package agent

import (
	"flag"
	"fmt"
	"strings"
	"testing"
	"time"

	"google.golang.org/protobuf/types/known/durationpb"

	v1 "github.com/roost/roost/proto/roost/v1"
)

var (
	onlySeed = flag.Uint64("agent.seed", 0, "run only this seed of TestRandomFaults, and print what happened")
	seeds    = flag.Uint64("agent.seeds", 20, "how many seeds TestRandomFaults runs")
)

// TestRandomFaults gives random commands and requests to a few actors and executables. Meanwhile programs die, the agent is
// killed or restarted, the lease lapses, and calls are slow, fail or lose their replies. The seed decides all of that. Go still
// decides among the cases of a select that are ready together, so a failure that depends on that may need -count to repeat.
func TestRandomFaults(t *testing.T) {
	first, last := uint64(1), *seeds
	if *onlySeed != 0 {
		first, last = *onlySeed, *onlySeed
	}
	for seed := first; seed <= last; seed++ {
		t.Run(fmt.Sprint("seed=", seed), func(t *testing.T) {
			inWorld(t, seed, func(w *world) {
				newScenario(w).run()
				if w.t.Failed() {
					w.t.Logf("to repeat this: go test ./workers/agent -run TestRandomFaults -agent.seed %d", seed)
				} else if *onlySeed != 0 {
					w.locked(func() { w.t.Log("what happened:\n" + strings.Join(w.trace, "\n")) })
				}
			})
		})
	}
}

// scenario keeps a fixed number of objects busy. A new one takes the slot of one that is deleted.
type scenario struct {
	*world
	actorSlots, executableSlots []string
	created                     int
}

func newScenario(w *world) *scenario {
	s := &scenario{world: w, actorSlots: make([]string, 3), executableSlots: make([]string, 2)}
	for i := range s.actorSlots {
		s.replaceActor(i)
	}
	for i := range s.executableSlots {
		s.replaceExecutable(i)
	}
	return s
}

func (s *scenario) pick(n int) (picked int) {
	s.locked(func() { picked = s.draw("scenario", n) })
	return picked
}

func (s *scenario) replaceActor(slot int) {
	spec := processSpec("server")
	switch s.pick(6) {
	case 0:
		spec.Volumes = []*v1.Volume{{Name: "disk", StorageClass: "local"}}
	case 1:
		spec.Snapshots = &v1.SnapshotPolicy{OnPause: v1.SnapshotSpec_DATA}
	case 2:
	default:
		spec = sandboxSpec()
	}
	if s.pick(3) == 0 {
		spec.Idle = &v1.IdlePolicy{PauseAfter: durationpb.New(2 * time.Second), SuspendAfter: durationpb.New(6 * time.Second)}
	}
	s.created++
	s.actorSlots[slot] = fmt.Sprint("actor-", s.created)
	s.createActor(s.actorSlots[slot], spec)
}

func (s *scenario) replaceExecutable(slot int) {
	s.created++
	s.executableSlots[slot] = fmt.Sprint("executable-", s.created)
	s.createExecutable(s.executableSlots[slot], "server")
}

func (s *scenario) run() {
	const rounds, steps = 3, 120
	for range rounds {
		s.locked(func() { s.faulty = true })
		for i := 0; i < steps && !s.t.Failed(); i++ {
			s.step()
		}
		s.locked(func() { s.faulty = false })
		s.settle()
	}
	for _, uid := range s.actorSlots {
		s.onActor(uid, (*modelActor).delete)
	}
	for _, uid := range s.executableSlots {
		s.onExecutable(uid, (*modelExecutable).delete)
	}
	s.settle()
	for _, uid := range s.uids() {
		s.wantNothingLeft(uid)
	}
	if s.life.agent.HasPrograms() {
		s.t.Error("all is deleted, and the agent still has a runner")
	}
}

func (s *scenario) step() {
	switch n := s.pick(100); {
	case n < 72:
		s.actorStep()
	case n < 92:
		s.executableStep()
	default:
		s.workerStep()
	}
	s.pass(time.Duration(1+s.pick(6)) * tick)
	for _, uid := range s.actorSlots {
		s.request(uid)
		s.onActor(uid, (*modelActor).checkUnsavedWork)
	}
}

func (s *scenario) actorStep() {
	slot := s.pick(len(s.actorSlots))
	uid := s.actorSlots[slot]
	switch n := s.pick(100); {
	case n < 46:
		s.onActor(uid, (*modelActor).resume)
	case n < 62:
		s.onActor(uid, (*modelActor).pause)
	case n < 74:
		s.onActor(uid, (*modelActor).suspend)
	case n < 88:
		s.onActor(uid, (*modelActor).snapshot)
	case n < 94:
		s.killProgram(uid)
	case n < 97:
		s.onActor(uid, (*modelActor).revert)
	default:
		s.onActor(uid, (*modelActor).delete)
		s.replaceActor(slot)
	}
}

func (s *scenario) executableStep() {
	slot := s.pick(len(s.executableSlots))
	uid := s.executableSlots[slot]
	switch s.pick(6) {
	case 0:
		s.onExecutable(uid, (*modelExecutable).stop)
	case 1:
		s.onExecutable(uid, (*modelExecutable).forceStop)
	case 2:
		s.killProgram(uid)
	default:
		s.onExecutable(uid, (*modelExecutable).delete)
		s.replaceExecutable(slot)
		s.pass(time.Duration(1+s.pick(6)) * tick)
		s.onExecutable(s.executableSlots[slot], (*modelExecutable).update)
	}
}

// workerStep takes the worker away for a while, in one of several ways.
func (s *scenario) workerStep() {
	comeBack := s.startAgent
	switch s.pick(8) {
	case 0:
		s.reboot()
	case 1, 2:
		s.closeAgent()
	case 3, 4:
		s.lapse()
		comeBack = s.connect
	default:
		s.crashAgent()
	}
	s.pass(time.Duration(1+s.pick(20)) * tick)
	if s.pick(3) == 0 {
		s.declareLost()
		if s.pick(2) == 0 {
			s.onActor(s.actorSlots[s.pick(len(s.actorSlots))], (*modelActor).goOnElsewhere)
		}
	}
	// The agent hears of these only when it is back, and then of their result alone.
	for range s.pick(4) {
		s.actorStep()
	}
	comeBack()
}
