package events

import (
	"bytes"
	"errors"
	"testing"
	"time"

	"google.golang.org/protobuf/types/known/timestamppb"

	v1 "github.com/roost/roost/proto/roost/v1"
)

func seal(t *testing.T, head Head, name string) Sealed {
	t.Helper()
	sealed, err := Seal(head, &v1.Commit{LogId: "log", Epoch: 2, Time: timestamppb.New(time.Unix(100, 0)), Events: []*v1.Event{{Name: name}}})
	if err != nil {
		t.Fatal(err)
	}
	return sealed
}

func TestEveryFlippedBitIsNoticed(t *testing.T) {
	sealed := seal(t, Head{}, "a")
	if read, err := unseal(1, sealed.frame); err != nil || read.Head() != sealed.Head() {
		t.Fatalf("got %v, %v", read, err)
	}
	for bit := range 8 * len(sealed.frame) {
		frame := bytes.Clone(sealed.frame)
		frame[bit/8] ^= 1 << (bit % 8)
		want := ErrDamaged
		if bit/8 >= len(magic) && bit/8 < hashStart {
			want = ErrTooNew
		}
		if _, err := unseal(1, frame); !errors.Is(err, want) {
			t.Errorf("bit %d gave %v", bit, err)
		}
	}
}

func TestOnlyTheNextCommitFollows(t *testing.T) {
	head := seal(t, Head{}, "a").Head()
	next := seal(t, head, "b")
	if err := head.checkNext(next); err != nil {
		t.Fatal(err)
	}
	for name, change := range map[string]func(*Head){
		"a gap":         func(h *Head) { h.Sequence++ },
		"lost events":   func(h *Head) { h.Position++ },
		"another log":   func(h *Head) { h.LogID = "other" },
		"another past":  func(h *Head) { h.Hash = seal(t, Head{}, "z").hash },
		"an old writer": func(h *Head) { h.Epoch++ },
		"earlier time":  func(h *Head) { h.Time = h.Time.Add(time.Nanosecond) },
	} {
		other := head
		change(&other)
		if err := other.checkNext(next); !errors.Is(err, ErrDamaged) {
			t.Errorf("%s gave %v", name, err)
		}
	}
}
