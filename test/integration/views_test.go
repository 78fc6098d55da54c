package integration_test

import (
	"bytes"
	"errors"
	"fmt"
	"strings"
	"testing"

	"github.com/cockroachdb/pebble/v2"
	"github.com/cockroachdb/pebble/v2/vfs"
	"go.uber.org/zap"
	"google.golang.org/protobuf/types/known/timestamppb"

	"github.com/roost/roost/events"
	"github.com/roost/roost/projections"
	"github.com/roost/roost/proto/apierr"
	"github.com/roost/roost/proto/kinds"
	v1 "github.com/roost/roost/proto/roost/v1"
	"github.com/roost/roost/proto/syntax/selector"
)

// verifiedAnswers checks the rows against a replay, and returns all that queries can see.
func (b *fixture) verifiedAnswers() (answers []byte) {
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
func (b *fixture) appendAsAnother(contents ...*v1.Event) {
	b.t.Helper()
	head := b.store.Head()
	sealed, err := events.Seal(head, &v1.Commit{LogId: head.LogID, Epoch: head.Epoch + 1, Time: timestamppb.New(head.Time), Events: contents})
	must(b.t, err)
	must(b.t, b.log.Append(b.t.Context(), sealed))
}

func (b *fixture) tamper(change func(*pebble.DB) error) {
	b.t.Helper()
	b.stop()
	db, err := pebble.Open(b.views.Dir, &pebble.Options{FS: b.disk, Logger: zap.NewNop().Sugar()})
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
		b := readyFixture(t)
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
	b := readyFixture(t)
	want := b.verifiedAnswers()
	b.tamper(anotherLayout)
	b.start()
	if got := b.verifiedAnswers(); !bytes.Equal(got, want) {
		t.Errorf("got\n%s\nwant\n%s", got, want)
	}
}

func TestAnUnknownEventStopsTheStart(t *testing.T) {
	b := readyFixture(t)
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
	first, second := readyFixture(t), readyFixture(t)
	first.stop()
	first.views.Log = second.log
	store, err := projections.Open(t.Context(), first.views)
	must(t, err)
	if err := errors.Join(store.CatchUp(t.Context()), store.Close()); err == nil || !strings.Contains(err.Error(), "another log") {
		t.Errorf("got %v", err)
	}
}

// fill logs that many new actors, in large commits that bypass the writer.
func (b *fixture) fill(count int) {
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
	b := readyFixture(t)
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
	for after, want := range map[uint64]v1.Error_Code{
		position - 1000: 0, position: 0, position - 1001: v1.Error_OUT_OF_RANGE, position + 1: v1.Error_OUT_OF_RANGE,
	} {
		if _, err := b.store.Changes(after, projections.ChangeFilter{}, 0); apierr.Code(err) != want {
			t.Errorf("after %d of %d: %v", after, position, err)
		}
	}
	if _, err := b.store.HeldChanges(0, 0); apierr.Code(err) != v1.Error_OUT_OF_RANGE {
		t.Errorf("the window was never trimmed: %v", err)
	}
	b.checkNewChangeStream(t, 50_000)
}

// A replay from nothing leaves out the changes that it would trim again, but none that the relay lacks.
func TestAReplayFromNothingEndsWithTheSameViews(t *testing.T) {
	t.Parallel()
	b := readyFixture(t)
	b.fill(60_000)
	position := b.store.Head().Position
	b.stop()
	for held, oldest := range map[uint64]uint64{position: position - 50_000, 7: 7} {
		config := b.views
		config.FS = vfs.NewMem()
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
