package backup

import (
	"encoding/json"
	"fmt"
	"strings"
	"testing"
	"time"

	"google.golang.org/protobuf/types/known/timestamppb"

	"github.com/roost/roost/proto/kinds"
	v1 "github.com/roost/roost/proto/roost/v1"
)

func TestWhoseWorkABackupLacks(t *testing.T) {
	began := time.Unix(1000, 0)
	failedFor := func(count int) *Saves {
		saves := &Saves{Began: began}
		for i := range count {
			saves.Unsaved.Add(kinds.Actor.Ref("acme", fmt.Sprint("a", i)), "its worker is down")
		}
		return saves
	}
	before, after := timestamppb.New(began), timestamppb.New(began.Add(time.Second))
	for name, c := range map[string]struct {
		saves  *Saves
		actor  string
		status *v1.ActorStatus
		want   bool
	}{
		"no actor was saved first":               {nil, "b", &v1.ActorStatus{UnsavedOn: "w", SaveTime: after}, true},
		"it had nothing unsaved":                 {nil, "b", &v1.ActorStatus{Worker: "w"}, false},
		"it makes a golden snapshot":             {nil, "b", &v1.ActorStatus{UnsavedOn: "w", Golden: true}, false},
		"it could not be saved":                  {failedFor(1), "a0", &v1.ActorStatus{UnsavedOn: "w", SaveTime: before}, true},
		"it was saved after the wait":            {failedFor(1), "a0", &v1.ActorStatus{UnsavedOn: "w", SaveTime: after}, false},
		"it woke during the backup":              {failedFor(1), "b", &v1.ActorStatus{UnsavedOn: "w", SaveTime: before}, false},
		"it is beyond the list":                  {failedFor(40), "a39", &v1.ActorStatus{UnsavedOn: "w"}, true},
		"it was saved, and many others were not": {failedFor(40), "b", &v1.ActorStatus{UnsavedOn: "w", SaveTime: after}, false},
	} {
		if got := c.saves.Lacks(&v1.Actor{Metadata: &v1.Metadata{Tenant: "acme", Name: c.actor}, Status: c.status}); got != c.want {
			t.Errorf("%s: got %t", name, got)
		}
	}
}

func TestTheLongestListFitsInAManifest(t *testing.T) {
	saves := &Saves{}
	for range 1000 {
		saves.Unsaved.Add(kinds.Actor.Ref(strings.Repeat("t", 63), strings.Repeat("a", 253)), strings.Repeat("<", 5000))
	}
	text, err := json.Marshal(manifest{Saves: saves})
	if err != nil || len(text) > maxSmallEntryBytes || !strings.HasSuffix(saves.Unsaved.String(), "and 968 more") {
		t.Errorf("the manifest has %d bytes, with %v, for %d actors", len(text), err, saves.Unsaved.Count)
	}
}
