package integration_test

import (
	"bytes"
	"cmp"
	"flag"
	"fmt"
	"slices"
	"strconv"
	"sync"
	"testing"

	"pgregory.net/rapid"

	"github.com/roost/roost/projections"
	"github.com/roost/roost/projections/views"
	"github.com/roost/roost/proto/kinds"
	v1 "github.com/roost/roost/proto/roost/v1"
	"github.com/roost/roost/proto/subjects"
)

// A step sends a command that has been drawn, and returns the code of its error, or "".
type step = func() string

func (b *fixture) requestStep(subject, id, body string) step {
	return func() string { return codeOf(b.request(subject, id, body)()) }
}

var scale = flag.Float64("scale", 1, "run this many times the usual number of random cases")

// checkRandom tries a property on so many random cases, times -scale. The flag -rapid.checks overrides both.
func checkRandom(t *testing.T, cases int, property func(*rapid.T)) {
	t.Helper()
	if !checksGiven() {
		must(t, flag.Set("rapid.checks", strconv.Itoa(max(1, int(*scale*float64(cases))))))
	}
	rapid.Check(t, property)
}

// checksGiven reports whether the command line has -rapid.checks. It looks before checkRandom first sets the flag.
var checksGiven = sync.OnceValue(func() (given bool) {
	flag.Visit(func(f *flag.Flag) { given = given || f.Name == "rapid.checks" })
	return given
})

// Many short runs start from a state that has every kind, so that most of their commands meet an object.
func TestEveryKindKeepsItsInvariantsAndReplays(t *testing.T) {
	var (
		mu      sync.Mutex
		changed = map[kinds.Kind]bool{}
	)
	checkRandom(t, 300, func(t *rapid.T) {
		b := readyFixture(t)
		b.populate()
		b.store.Listen(func(event projections.Applied) {
			mu.Lock()
			defer mu.Unlock()
			changed[event.Ref.Kind] = true
		})
		for group := range slices.Chunk(rapid.Permutation(kinds.All()).Draw(t, "kinds"), 3) {
			var steps []step
			for _, kind := range group {
				steps = append(steps, b.drawStepFor(t, kind))
			}
			b.runAtOnce(t, steps)
		}
		_, err := b.store.Verify(t.Context())
		must(t, err)
	})
	if checksGiven() || *scale < 1 {
		return // a few cases need not reach every kind
	}
	for _, kind := range kinds.All() {
		if !changed[kind] {
			t.Errorf("no random step changed a %s; add steps for it", kind)
		}
	}
}

// drawStepFor draws a step that often changes an object of a kind.
func (b *fixture) drawStepFor(t *rapid.T, kind kinds.Kind) step {
	request := func(subject, body string) step { return b.requestStep(subject, "", body) }
	switch kind {
	case kinds.Tenant, kinds.Operation, kinds.Template:
		return b.drawTenantStep(t, request)
	case kinds.Worker:
		return b.drawWorkerStep(t, "a")
	case kinds.Actor:
		return b.drawStep(t)
	case kinds.Snapshot:
		return func() string { return cmp.Or(b.advance("a"), b.advance("a"), b.advance("a"), b.advance("a")) }
	case kinds.Tag:
		return b.drawSnapshotStep(t, "b", request)
	case kinds.Secret, kinds.Token:
		return b.drawCredentialStep(t)
	case kinds.Executable, kinds.ReplicaSet:
		return b.drawRunStep(t)
	case kinds.Pool, kinds.Item:
		return b.drawPoolStep(t)
	case kinds.Application:
		return b.drawApplicationStep(t)
	default:
		t.Fatalf("there are no random steps for a %s", kind)
		return nil
	}
}

// populate makes objects that the random steps name.
func (b *fixture) populate() {
	b.t.Helper()
	b.do("acme.secret.create", `{"metadata":{"name":"k"},"spec":{"value":"1"}}`)
	b.do("_.token.create", createToken("m", "one", `"scope":"WRITE","tenant":"acme"`))
	b.do("acme.executable.create", createRun("a", ""))
	b.do("acme.application.create", `{"metadata":{"name":"p"},"spec":{"selector":{"matchLabels":{"x":"1"}}}}`)
	b.fillPool(2)
	// Actor a is created, runs and is suspended, which leaves a snapshot.
	for range 5 {
		if code := b.advance("a"); code != "" {
			b.t.Fatal(code)
		}
	}
	b.do("acme.tag.create", fmt.Sprintf(`{"metadata":{"name":"v"},"spec":{"snapshot":%q,"scope":"TENANT"}}`,
		b.actor("a").GetStatus().GetLatestSnapshot()))
}

var actorNames = []string{"a", "b", "c"}

// Random commands and reports, some at once, with restarts and crashes between.
// The live views must equal a replay row by row, and give the same answers after
// every way of coming back. A failure prints the seed that repeats it.
func TestViewsAgree(t *testing.T) {
	checkRandom(t, 10, func(t *rapid.T) {
		b := readyFixture(t, func(b *fixture) {
			b.views.Window = rapid.Uint64Range(1, 200).Draw(t, "window")
			if rapid.Bool().Draw(t, "receipts expire") {
				b.config.ReceiptTTL = 0
			}
		})
		for range 4 {
			for range rapid.IntRange(5, 30).Draw(t, "groups") {
				b.runGroup(t)
			}
			live := b.verifiedAnswers()
			switch rapid.SampledFrom([]string{"restart", "crash", "rebuild"}).Draw(t, "way back") {
			case "restart":
				b.stop()
			case "crash":
				b.crash()
			case "rebuild":
				b.stop()
				_, err := projections.Rebuild(t.Context(), b.views)
				must(t, err)
			}
			b.start()
			if back := b.verifiedAnswers(); !bytes.Equal(back, live) {
				t.Fatalf("the answers changed from\n%s\nto\n%s", live, back)
			}
		}
	})
}

func (b *fixture) runGroup(t *rapid.T) {
	steps := make([]step, rapid.IntRange(1, 5).Draw(t, "at once"))
	for i := range steps {
		steps[i] = b.drawStep(t)
		if rapid.Bool().Draw(t, "on executables") {
			steps[i] = b.drawRunStep(t)
		}
		if rapid.IntRange(0, 3).Draw(t, "on applications") == 0 {
			steps[i] = b.drawApplicationStep(t)
		}
		if rapid.IntRange(0, 7).Draw(t, "on credentials") == 0 {
			steps[i] = b.drawCredentialStep(t)
		}
	}
	b.runAtOnce(t, steps)
}

// runAtOnce runs steps side by side, and then checks the invariants.
// The steps are all drawn beforehand, since a draw can end the run.
func (b *fixture) runAtOnce(t *rapid.T, steps []step) {
	var group sync.WaitGroup
	workers := fmt.Sprint(b.all(kinds.Worker))
	outcomes := make([]string, len(steps))
	for i, step := range steps {
		group.Go(func() { outcomes[i] = step() })
	}
	group.Wait()
	if slices.Contains(outcomes, "INTERNAL") {
		t.Fatalf("a decision gave events that its fold refuses, or a due timer stood still: %q", outcomes)
	}
	b.checkApplications(workers != fmt.Sprint(b.all(kinds.Worker)))
	b.read(func(s views.State) {
		checkSnapshots(t, s)
		checkCredentials(t, s)
		holding := map[string]int{}
		for _, name := range actorNames {
			if status := s.Actor("acme", name).GetStatus(); status.GetHoldsSlot() {
				holding[status.GetWorker()]++
			}
		}
		for _, worker := range []string{"w", "v"} {
			if live := s.LiveExecutables(worker); live > 3 {
				t.Fatalf("worker %s takes 3 executables, and has %d", worker, live)
			}
			if used := s.UsedSlots(worker); used != holding[worker] || used > 1 {
				t.Fatalf("worker %s has 1 slot, %d in use and %d holders", worker, used, holding[worker])
			}
		}
	})
}

func (b *fixture) drawStep(t *rapid.T) step {
	name := rapid.SampledFrom(actorNames).Draw(t, "name")
	id := rapid.SampledFrom([]string{"", "old", fmt.Sprint(b.store.Head().Sequence)}).Draw(t, "id")
	request := func(subject, body string) step { return b.requestStep(subject, id, body) }
	named := `{"name":"` + name + `"`
	switch rapid.IntRange(0, 26).Draw(t, "step") {
	case 0, 1:
		return request("acme.actor.create", `{"metadata":{"name":"`+name+`","labels":{"x":"1","y":"2","z":"3"}},"spec":{"template":"t"}}`)
	case 2, 3:
		return request("acme.actor.resume", named+`,"wait":"`+rapid.SampledFrom([]string{"0s", "2ms"}).Draw(t, "wait")+`"}`)
	case 4:
		return request("acme.actor.suspend", named+`}`)
	case 5:
		return request("acme.actor.delete", fmt.Sprintf(`%s,"force":%t}`, named, rapid.Bool().Draw(t, "force")))
	case 6:
		return func() string {
			return errorCode(b.send("acme", kinds.Actor, subjects.Place, &v1.PlaceActorRequest{Name: name}))
		}
	case 7:
		outcome := rapid.SampledFrom([]string{
			"started", "crashed", "stopped", "released", "idle", "dozing", "paused",
			"unsaved", "salvaged", "lossy", "killed", "recovered", "uploaded",
		}).Draw(t, "outcome")
		behind := rapid.Uint64Range(0, 1).Draw(t, "behind")
		return func() string { return errorCode(b.report(name, outcome, behind)) }
	case 8:
		return b.drawTenantStep(t, request)
	case 9:
		return request("acme.actor."+rapid.SampledFrom([]string{"pause", "pause", "revert"}).Draw(t, "verb"), named+`}`)
	case 10, 11:
		return b.drawWorkerStep(t, name)
	case 12, 13:
		return b.drawSnapshotStep(t, name, request)
	case 14, 15, 16, 17:
		return b.drawUpkeepStep(t, name, request)
	default:
		return func() string { return b.advance(name) }
	}
}

func (b *fixture) drawTenantStep(t *rapid.T, request func(subject, body string) step) step {
	return rapid.SampledFrom([]step{
		request("_.tenant.create", `{"metadata":{"name":"x"}}`), request("_.tenant.delete", `{"name":"x"}`),
		func() string { return errorCode(b.reportOperation("x", &v1.ReportOperationRequest{})) },
		func() string { return errorCode(b.reportOperation("x", &v1.ReportOperationRequest{Failure: "f"})) },
		func() string { return b.onOperation("cancel", "x", "") }, func() string { return b.onOperation("retry", "x", "") },
		request("_.tenant.update",
			`{"name":"x","updateMask":"pause,resources","spec":{"pause":true,"resources":{"storageUnits":[{"unitKind":"ssd","count":1}]}}}`),
		func() string { return errorCode(b.register("v", 1)) },
		request("acme.template.delete", `{"name":"u"}`),
		request("acme.template.create", `{"metadata":{"name":"u"},"spec":{"executable":{"executablePath":"x"}}}`),
	}).Draw(t, "other kind")
}

// advance is the next step of an actor's ordinary life, so that a run gets somewhere.
func (b *fixture) advance(name string) string {
	switch b.actor(name).GetStatus().GetState() {
	case v1.Actor_STATE_UNSPECIFIED:
		return codeOf(b.request("acme.actor.create", "", create(name))())
	case v1.Actor_RESUMING:
		return errorCode(b.report(name, "started", 0))
	case v1.Actor_RUNNING:
		return errorCode(b.report(name, "idle", 0))
	case v1.Actor_SUSPENDING:
		return errorCode(b.report(name, "stopped", 0))
	case v1.Actor_PAUSING:
		return errorCode(b.report(name, "paused", 0))
	case v1.Actor_DELETING, v1.Actor_REVERTING:
		return errorCode(b.report(name, "released", 0))
	default:
		return codeOf(b.request("acme.actor.resume", "", `{"name":"`+name+`"}`)())
	}
}
