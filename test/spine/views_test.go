package spine_test

import (
	"bytes"
	"errors"
	"fmt"
	"os"
	"slices"
	"strings"
	"sync"
	"testing"

	"github.com/cockroachdb/pebble/v2"
	"github.com/nats-io/nats.go/jetstream"
	"go.uber.org/zap"
	"google.golang.org/protobuf/types/known/timestamppb"
	"pgregory.net/rapid"

	"github.com/roost/roost/events"
	"github.com/roost/roost/projections"
	"github.com/roost/roost/projections/relay"
	"github.com/roost/roost/projections/views"
	"github.com/roost/roost/proto/apierr"
	"github.com/roost/roost/proto/kinds"
	v1 "github.com/roost/roost/proto/roost/v1"
	"github.com/roost/roost/proto/subjects"
	"github.com/roost/roost/proto/syntax/selector"
	"github.com/roost/roost/test/internal/harness"
)

var actorNames = []string{"a", "b", "c"}

// Random commands and reports, some at once, with restarts and crashes between.
// The live views must equal a replay row by row, and give the same answers after
// every way of coming back. A failure prints the seed that repeats it.
func TestViewsAgree(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		b := readyBed(t, func(b *bed) {
			b.views.Window = rapid.Uint64Range(1, 200).Draw(t, "window")
			if rapid.Bool().Draw(t, "receipts expire") {
				b.config.ReceiptTTL = 0
			}
		})
		// With no write-ahead log, a crash leaves the views as they were last flushed.
		flushed := b.views.Dir + ".flushed"
		must(t, os.Mkdir(flushed, 0o700))
		for range 4 {
			for range rapid.IntRange(5, 30).Draw(t, "groups") {
				b.runGroup(t)
			}
			live := b.verifiedAnswers()
			b.stop()
			switch rapid.SampledFrom([]string{"restart", "crash", "rebuild"}).Draw(t, "way back") {
			case "restart":
				must(t, errors.Join(os.RemoveAll(flushed), os.CopyFS(flushed, os.DirFS(b.views.Dir))))
			case "crash":
				must(t, errors.Join(os.RemoveAll(b.views.Dir), os.CopyFS(b.views.Dir, os.DirFS(flushed))))
			case "rebuild":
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

func (b *bed) runGroup(t *rapid.T) {
	var group sync.WaitGroup
	workers := fmt.Sprint(b.all(kinds.Worker))
	outcomes := make([]string, rapid.IntRange(1, 5).Draw(t, "at once"))
	steps := make([]func() string, len(outcomes))
	for i := range steps {
		steps[i] = b.drawStep(t)
		if rapid.Bool().Draw(t, "on executables") {
			steps[i] = b.drawRunStep(t)
		}
		if rapid.IntRange(0, 3).Draw(t, "on applications") == 0 {
			steps[i] = b.drawApplicationStep(t)
		}
	}
	// None starts before all are drawn, since a draw can end the run.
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

func (b *bed) drawStep(t *rapid.T) func() string {
	name := rapid.SampledFrom(actorNames).Draw(t, "name")
	id := rapid.SampledFrom([]string{"", "old", fmt.Sprint(b.store.Head().Sequence)}).Draw(t, "id")
	knock := func(subject, body string) func() string {
		return func() string { return codeOf(b.knock(subject, id, body)()) }
	}
	named := `{"name":"` + name + `"`
	switch rapid.IntRange(0, 26).Draw(t, "step") {
	case 0, 1:
		return knock("acme.actor.create", `{"metadata":{"name":"`+name+`","labels":{"x":"1","y":"2","z":"3"}},"spec":{"template":"t"}}`)
	case 2, 3:
		return knock("acme.actor.resume", named+`,"wait":"`+rapid.SampledFrom([]string{"0s", "2ms"}).Draw(t, "wait")+`"}`)
	case 4:
		return knock("acme.actor.suspend", named+`}`)
	case 5:
		return knock("acme.actor.delete", fmt.Sprintf(`%s,"force":%t}`, named, rapid.Bool().Draw(t, "force")))
	case 6:
		return func() string {
			return errorCode(b.send("acme", kinds.Actor, subjects.Place, &v1.PlaceActorRequest{Name: name}))
		}
	case 7:
		outcome, behind := rapid.SampledFrom([]string{"started", "crashed", "stopped", "released", "idle", "dozing", "paused", "unsaved", "salvaged", "lossy", "killed", "recovered", "uploaded"}).Draw(t, "outcome"), rapid.Uint64Range(0, 1).Draw(t, "behind")
		return func() string { return errorCode(b.report(name, outcome, behind)) }
	case 8:
		return rapid.SampledFrom([]func() string{
			knock("_.tenant.create", `{"metadata":{"name":"x"}}`), knock("_.tenant.delete", `{"name":"x"}`),
			func() string { return errorCode(b.reportOperation("x", &v1.ReportOperationRequest{})) },
			func() string { return errorCode(b.reportOperation("x", &v1.ReportOperationRequest{Failure: "f"})) },
			func() string { return b.onOperation("cancel", "x", "") }, func() string { return b.onOperation("retry", "x", "") },
			knock("_.tenant.update", `{"name":"x","updateMask":"pause,resources","spec":{"pause":true,"resources":{"storageUnits":[{"unitKind":"ssd","count":1}]}}}`),
			func() string { return errorCode(b.register("v", 1)) },
			knock("acme.template.delete", `{"name":"u"}`),
			knock("acme.template.create", `{"metadata":{"name":"u"},"spec":{"executable":{"executablePath":"x"}}}`),
		}).Draw(t, "other kind")
	case 9:
		return knock("acme.actor."+rapid.SampledFrom([]string{"pause", "pause", "revert"}).Draw(t, "verb"), named+`}`)
	case 10, 11:
		return b.drawWorkerStep(t, name)
	case 12, 13:
		return b.drawSnapshotStep(t, name, knock)
	case 14, 15, 16, 17:
		return b.drawUpkeepStep(t, name, knock)
	default:
		return func() string { return b.advance(name) }
	}
}

// advance is the next step of an actor's ordinary life, so that a run gets somewhere.
func (b *bed) advance(name string) string {
	switch b.actor(name).GetStatus().GetState() {
	case v1.Actor_STATE_UNSPECIFIED:
		return codeOf(b.knock("acme.actor.create", "", create(name))())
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
		return codeOf(b.knock("acme.actor.resume", "", `{"name":"`+name+`"}`)())
	}
}

// verifiedAnswers checks the rows against a replay, and returns all that queries can see.
func (b *bed) verifiedAnswers() (answers []byte) {
	b.t.Helper()
	_, err := b.store.Verify(b.t.Context())
	must(b.t, err)
	for _, kind := range kinds.All() {
		for _, state := range append(kind.States(), "") {
			page, err := b.store.List(projections.ListFilter{Kind: kind, State: state}, projections.Paging{})
			answers = fmt.Appendf(answers, "%s %s %q %d %v\n", kind, state, page.Items, page.Position, err)
		}
	}
	for _, name := range actorNames {
		page, err := b.store.History(b.t.Context(), kinds.Actor.Ref("acme", name), 0, projections.Paging{Size: 20})
		answers = fmt.Appendf(answers, "%s %q %s %v\n", name, page.Items, page.NextToken, err)
	}
	b.checkPast(20)
	position := b.store.Head().Position
	window, err := b.store.Changes(position-min(position, b.views.Window), projections.ChangeFilter{}, 0)
	must(b.t, err)
	return fmt.Append(answers, window)
}

// appendAsAnother writes a commit as a later writer, or a later build, would.
func (b *bed) appendAsAnother(contents ...*v1.Event) {
	b.t.Helper()
	head := b.store.Head()
	sealed, err := events.Seal(head, &v1.Commit{LogId: head.LogID, Epoch: head.Epoch + 1, Time: timestamppb.New(head.Time), Events: contents})
	must(b.t, err)
	must(b.t, b.log.Append(b.t.Context(), sealed))
}

func (b *bed) tamper(change func(*pebble.DB) error) {
	b.t.Helper()
	b.stop()
	db, err := pebble.Open(b.views.Dir, &pebble.Options{Logger: zap.NewNop().Sugar()})
	must(b.t, err)
	must(b.t, errors.Join(change(db), db.Flush(), db.Close()))
}

func TestVerifyNoticesAnyDifference(t *testing.T) {
	template := []byte("otemplate\x00acme\x00t\x00")
	for want, change := range map[string]func(*pebble.DB) error{
		"is missing":          func(db *pebble.DB) error { return db.Delete(template, nil) },
		"has the wrong value": func(db *pebble.DB) error { return db.Set(template, nil, nil) },
		"should not be there": func(db *pebble.DB) error { return db.Set([]byte("z"), nil, nil) },
	} {
		b := readyBed(t)
		b.tamper(change)
		b.start()
		if _, err := b.store.Verify(t.Context()); !errors.Is(err, projections.ErrDiverged) || !strings.Contains(err.Error(), want) {
			t.Errorf("got %v, want %q", err, want)
		}
	}
}

func anotherLayout(db *pebble.DB) error {
	return db.Set([]byte("c"), []byte("another build's cursor"), nil)
}

func TestViewsOfAnotherBuildAreRebuilt(t *testing.T) {
	b := readyBed(t)
	want := b.verifiedAnswers()
	b.tamper(anotherLayout)
	b.start()
	if got := b.verifiedAnswers(); !bytes.Equal(got, want) {
		t.Errorf("got\n%s\nwant\n%s", got, want)
	}
}

func TestAnUnknownEventStopsTheStart(t *testing.T) {
	b := readyBed(t)
	b.appendAsAnother(&v1.Event{Type: "ActorTeleported", SchemaVersion: 1, Kind: "actor", Name: "a"})
	check := func(err error) {
		t.Helper()
		if !errors.Is(err, events.ErrTooNew) || !strings.Contains(err.Error(), `position 7: unknown event "ActorTeleported"`) {
			t.Errorf("got %v", err)
		}
	}
	b.stop()
	store, err := projections.Open(t.Context(), b.views)
	must(t, err)
	check(store.CatchUp(t.Context()))
	must(t, store.Close())
	// Also if the newer build's views are past it already.
	b.tamper(anotherLayout)
	_, err = projections.Open(t.Context(), b.views)
	check(err)
}

func TestViewsOfAnotherLogAreRefused(t *testing.T) {
	first, second := readyBed(t), readyBed(t)
	first.stop()
	first.views.Log = second.log
	store, err := projections.Open(t.Context(), first.views)
	must(t, err)
	if err := errors.Join(store.CatchUp(t.Context()), store.Close()); err == nil || !strings.Contains(err.Error(), "another log") {
		t.Errorf("got %v", err)
	}
}

// fill logs that many new actors, in large commits that bypass the writer.
func (b *bed) fill(count int) {
	b.t.Helper()
	b.stop()
	store, err := projections.Open(b.t.Context(), b.views)
	must(b.t, err)
	for b.store = store; count > 0; count -= 5000 {
		contents := make([]*v1.Event, min(count, 5000))
		for i := range contents {
			contents[i] = &v1.Event{Type: "ActorCreated", SchemaVersion: 1, Kind: "actor", Tenant: "acme", Name: fmt.Sprint("a", count-i), Version: 1}
		}
		b.appendAsAnother(contents...)
		must(b.t, store.CatchUp(b.t.Context()))
	}
	must(b.t, store.Close())
	b.start()
}

func TestPagesAndTheWindowAreBounded(t *testing.T) {
	const actors = 70_000
	b := readyBed(t)
	b.fill(actors)
	position := b.store.Head().Position

	// No actor has this label, so each page is empty, and ends after its share of the rows.
	filter, pages := projections.ListFilter{Kind: kinds.Actor, Labels: selector.Equal(map[string]string{"a": "b"})}, 1
	for paging := (projections.Paging{}); ; pages++ {
		page, err := b.store.List(filter, paging)
		must(t, err)
		if paging.Token = page.NextToken; paging.Token == "" {
			break
		}
	}
	if pages != 7 {
		t.Errorf("the list took %d pages", pages)
	}
	for after, want := range map[uint64]v1.Error_Code{position - 1000: 0, position: 0, position - 1001: v1.Error_OUT_OF_RANGE, position + 1: v1.Error_OUT_OF_RANGE} {
		if _, err := b.store.Changes(after, projections.ChangeFilter{}, 0); apierr.Code(err) != want {
			t.Errorf("after %d of %d: %v", after, position, err)
		}
	}
	if _, err := b.store.HeldChanges(0, 0); apierr.Code(err) != v1.Error_OUT_OF_RANGE {
		t.Errorf("the window was never trimmed: %v", err)
	}

	// A change stream that is made anew starts where the window does, in step with positions.
	changes, err := relay.Open(t.Context(), relay.Config{Store: b.store, Conn: b.connect(), Keep: actors, Timeout: harness.Patience, Logger: zap.NewNop()})
	must(t, err)
	must(t, changes.Flush(t.Context()))
	js, err := jetstream.New(b.caller)
	must(t, err)
	stream, err := js.Stream(t.Context(), subjects.ChangeStream)
	must(t, err)
	if state := stream.CachedInfo().State; state.LastSeq != position || state.Msgs != 50_000 {
		t.Errorf("the stream is %+v at position %d", state, position)
	}
}

// A replay from nothing leaves out the changes that it would trim again, but none that the relay lacks.
func TestAReplayFromNothingEndsWithTheSameViews(t *testing.T) {
	t.Parallel()
	b := readyBed(t)
	b.fill(60_000)
	position := b.store.Head().Position
	b.stop()
	for held, oldest := range map[uint64]uint64{position: position - 50_000, 7: 7} {
		config := b.views
		config.Dir = t.TempDir()
		store, err := projections.Open(t.Context(), config)
		must(t, err)
		store.Hold(held)
		must(t, store.CatchUp(t.Context()))
		if page, err := store.HeldChanges(oldest, 1); err != nil || page.Changes[0].Position != oldest+1 {
			t.Errorf("with the relay at %d, the window lacks position %d: %v", held, oldest+1, err)
		}
		if held == position {
			_, err = store.Verify(t.Context())
		}
		must(t, errors.Join(err, store.Close()))
	}
	b.start()
}
