package events

import (
	"bytes"
	"crypto/sha256"
	"errors"
	"slices"
	"testing"
	"time"

	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/types/known/timestamppb"

	"github.com/roost/roost/proto/codec"
	v1 "github.com/roost/roost/proto/roost/v1"
)

func checkUnreadable(t *testing.T, err error) {
	t.Helper()
	if !errors.Is(err, ErrDamaged) && !errors.Is(err, ErrTooNew) {
		t.Fatalf("%v says neither that the log is damaged nor that it is too new", err)
	}
}

// The body gets its true hash, or nothing would reach the decoder.
func FuzzCommit(f *testing.F) {
	payload, err := proto.Marshal(&v1.ActorPlaced{Worker: "w", Attempt: 2})
	first, unsealed := Seal(Head{}, &v1.Commit{
		LogId: "log", Epoch: 1, Time: timestamppb.New(time.Unix(100, 5)), Receipts: []*v1.Receipt{{CommandId: "c", Position: 1}},
		Events: []*v1.Event{{Type: "ActorPlaced", SchemaVersion: 1, Name: "a", Payload: payload}, {Type: "TenantCreated", SchemaVersion: 1}},
	})
	if err := errors.Join(err, unsealed); err != nil {
		f.Fatal(err)
	}
	f.Add(first.frame[bodyStart:])
	f.Fuzz(func(t *testing.T, body []byte) {
		_, err := unseal(1, body)
		checkUnreadable(t, err)
		hash := sha256.Sum256(body)
		commit, err := unseal(1, slices.Concat(first.frame[:hashStart], hash[:], body))
		if err == nil {
			err = Head{}.checkNext(commit)
		}
		if err != nil {
			checkUnreadable(t, err)
			return
		}
		again, err := Seal(Head{}, proto.CloneOf(commit.Commit))
		if err == nil {
			again, err = unseal(1, again.frame)
		}
		if err != nil || !proto.Equal(again.Commit, commit.Commit) {
			t.Fatalf("%v was sealed again as %v, %v", commit.Commit, again.Commit, err)
		}
		for _, event := range commit.GetEvents() {
			if payload, _, err := Decode(event); err == nil {
				if _, err := codec.MarshalJSON(payload); err != nil {
					t.Fatalf("%v was read, and cannot be shown: %v", event, err)
				}
			}
		}
	})
}

// Whatever is done to a segment, a reader gets only commits that were written to it, in their order.
func FuzzSegment(f *testing.F) {
	var (
		written []Sealed
		head    Head
	)
	segmenter := Segmenter{Emit: func(_ string, content []byte) error { f.Add(content); return nil }}
	for _, name := range []string{"a", "b", "c"} {
		commit, err := Seal(head, &v1.Commit{LogId: "log", Epoch: 1, Events: []*v1.Event{{Name: name}}})
		if err := errors.Join(err, segmenter.Add(commit), segmenter.endBlock()); err != nil {
			f.Fatal(err)
		}
		written, head = append(written, commit), commit.Head()
	}
	if err := segmenter.Flush(); err != nil {
		f.Fatal(err)
	}
	f.Fuzz(func(t *testing.T, content []byte) {
		rest := written
		_, err := ReadSegment("key", content, Head{}, func(commit Sealed) error {
			if len(rest) == 0 || !bytes.Equal(commit.frame, rest[0].frame) {
				t.Fatalf("%v was not written here", commit.Commit)
			}
			rest = rest[1:]
			return nil
		})
		if err != nil {
			checkUnreadable(t, err)
		} else if len(rest) > 0 {
			t.Fatalf("%d commits are missing, without an error", len(rest))
		}
	})
}
