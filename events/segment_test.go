package events

import (
	"errors"
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	"google.golang.org/protobuf/types/known/timestamppb"

	"github.com/roost/roost/events/blob"
	v1 "github.com/roost/roost/proto/roost/v1"
)

func chain(t *testing.T, count, size int) (commits []Sealed) {
	t.Helper()
	var head Head
	for i := range count {
		event := &v1.Event{Name: fmt.Sprint(i), Payload: []byte(strings.Repeat("x", size))}
		commit, err := Seal(head, &v1.Commit{LogId: "log", Epoch: 1, Time: timestamppb.New(time.Unix(100, 0)), Events: []*v1.Event{event}})
		if err != nil {
			t.Fatal(err)
		}
		commits, head = append(commits, commit), commit.Head()
	}
	return commits
}

func cut(t *testing.T, commits []Sealed, emit func(string, []byte) error) {
	t.Helper()
	segmenter := Segmenter{Emit: emit}
	for _, commit := range commits {
		if err := segmenter.Add(commit); err != nil {
			t.Fatal(err)
		}
	}
	if err := segmenter.Flush(); err != nil {
		t.Fatal(err)
	}
}

func TestSegmentsThatOverlapGiveEveryCommit(t *testing.T) {
	commits, store := chain(t, 600, 40_000), blob.Dir(t.TempDir())
	for _, part := range [][]Sealed{commits[:500], commits[10:20], commits[450:]} {
		cut(t, part, func(key string, content []byte) error { return blob.Write(t.Context(), store, key, content) })
	}
	log := &Log{archive: newArchive(store), timeout: time.Minute}
	segments, err := log.archive.list(t.Context())
	if err != nil || len(segments) != 4 {
		t.Fatal(segments, err)
	}
	// As a restore reads them.
	var reached Head
	for _, s := range segments[1:] {
		content, _ := blob.Read(t.Context(), store, s.key, MaxSegmentBytes) // then it is damaged
		if reached, err = ReadSegment(s.key, content, reached, func(Sealed) error { return nil }); err != nil || reached.Sequence != s.last {
			t.Fatal(reached, err)
		}
	}
	for _, want := range slices.Backward(commits) {
		if got, err := log.Read(t.Context(), want.GetSequence()); err != nil || got.Head() != want.Head() {
			t.Fatal(want.GetSequence(), err)
		}
	}
	if head, err := log.Replay(t.Context(), commits[4].Head(), 598, func(Sealed) error { return nil }); err != nil || head != commits[597].Head() {
		t.Fatal(head, err)
	}
}

func TestNoDamageToASegmentGivesOtherCommits(t *testing.T) {
	commits := chain(t, 5, 10)
	cut(t, commits, func(key string, whole []byte) error {
		for i := range whole {
			flipped := slices.Clone(whole)
			flipped[i] ^= 1
			for _, content := range [][]byte{flipped, whole[:i]} {
				head, err := ReadSegment(key, content, Head{}, func(Sealed) error { return nil })
				// Some bits of a zstd frame's header mean nothing.
				if !errors.Is(err, ErrDamaged) && !errors.Is(err, ErrTooNew) && (err != nil || head != commits[4].Head()) {
					t.Errorf("at byte %d of %d: %v", i, len(content), err)
				}
			}
		}
		return nil
	})
}

func TestOnlyARestoreChangesTheLogsIDOrSkipsPositions(t *testing.T) {
	old := chain(t, 3, 1)[2].Head()
	first, err := old.Restored("new", time.Unix(50, 0)) // a clock that is behind the log
	if head := first.Head(); err != nil || head.Position != 100e6 || head.Epoch != 100e6 || head.LogID != "new" {
		t.Fatal(head, err)
	}
	for name, commit := range map[string]*v1.Commit{
		"the old id":            {LogId: "log"},
		"a floor beside events": {LogId: "new", Floor: 200e6, Events: []*v1.Event{{}}},
		"an id without a floor": {LogId: "third", Floor: first.GetFloor()},
	} {
		commit.Epoch, commit.Time = first.GetEpoch(), first.GetTime()
		if _, err := Seal(first.Head(), commit); !errors.Is(err, ErrDamaged) {
			t.Errorf("%s: %v", name, err)
		}
	}
}
