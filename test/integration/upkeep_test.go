package integration_test

import (
	"slices"
	"strings"
	"testing"
	"time"

	"pgregory.net/rapid"

	"github.com/roost/roost/proto/apierr"
	"github.com/roost/roost/proto/codec"
	"github.com/roost/roost/proto/kinds"
	v1 "github.com/roost/roost/proto/roost/v1"
	"github.com/roost/roost/proto/subjects"
)

// fireTimer fires an actor's timer, and first skips to it if it is nearly due.
// It is INTERNAL if one is due and nothing moves, since the controller would spin.
func (b *fixture) fireTimer(name string) string {
	before := b.actor(name)
	due := before.GetStatus().NextDue()
	soon := due != nil && due.AsTime().Sub(b.store.Now()) < 2*time.Second
	if soon {
		b.skip(due.AsTime().Sub(b.store.Now()))
	}
	// A batch has the time at which it opened, so the first try may join one from before the timer was due. The second cannot.
	for range 2 {
		outcome := errorCode(b.send("acme", kinds.Actor, subjects.Tend, &v1.TendActorRequest{Name: name}))
		after := b.actor(name).GetMetadata()
		if !soon || after.GetUid() != before.GetMetadata().GetUid() || after.GetVersion() != before.GetMetadata().GetVersion() {
			return outcome
		}
	}
	return v1.Error_INTERNAL.String()
}

// sendSelf sends what a program on worker w asks at its own API.
func (b *fixture) sendSelf(name, fields string) string {
	request := &v1.SelfRequest{Name: name, Uid: b.actor(name).GetMetadata().GetUid(), Worker: "w"}
	if err := codec.JSON.Decode([]byte(fields), request, &apierr.Faults{}); err != nil {
		return err.Error()
	}
	return errorCode(b.send("acme", kinds.Actor, subjects.Self, request))
}

func (b *fixture) drawUpkeepStep(t *rapid.T, name string, request func(subject, body string) step) step {
	named := `{"name":"` + name + `"`
	tend := func() string { return b.fireTimer(name) }
	return rapid.SampledFrom([]step{
		tend, tend, tend,
		request("acme.actor.hold", named+`,"for":"1ms"}`), request("acme.actor.hold", named+`,"for":"1h","key":"long"}`),
		request("acme.actor.release", named+`}`),
		request("acme.actor.schedule", named+`,"wake":{"after":"0s","hold":"1ms"}}`), request("acme.actor.snapshot", named+`}`),
		func() string { return errorCode(b.report(name, "snapshotted", 0)) },
		func() string { return errorCode(b.report(name, "unsnapshotted", 0)) },
		request("acme.actor.snapshot", named+`,"automatic":true}`), func() string { return errorCode(b.report(name, "checkpointed", 0)) },
		func() string { return b.sendSelf(name, `{"suspend":true}`) }, func() string { return b.sendSelf(name, `{"hold":{"for":"1ms"}}`) },
	}).Draw(t, "upkeep")
}

func TestPinnedSnapshotsAreBounded(t *testing.T) {
	s := &script{fixture: readyFixture(t)}
	do := func(steps string) (last string) {
		for step := range strings.SplitSeq(steps, ";") {
			last = s.run(strings.Fields(step))
		}
		return last
	}
	// Each loss has a newer snapshot before it. The first seven stay, and the last.
	do("create a; resume a; report a started")
	var before []string
	for range 12 {
		do("suspend a; report a stopped; resume a; report a lossy")
		before = append(before, s.actor("a").GetStatus().GetLatestSnapshot())
	}
	var pinned []string
	for _, each := range s.actor("a").GetStatus().GetPinnedSnapshots() {
		pinned = append(pinned, each.GetName())
	}
	if want := slices.Concat(before[:7], before[11:]); !slices.Equal(pinned, want) {
		t.Errorf("%v are pinned, want %v", pinned, want)
	}

	for range 100 {
		do("snapshot a; report a snapshotted")
	}
	refusal, automatic := do("snapshot a"), do("save a")
	if refusal != "RESOURCE_EXHAUSTED" || automatic != "ActorSnapshotRequested ActorSnapshotStarted" {
		t.Errorf("past the limit, one that is asked for gives %s, and an automatic one %s", refusal, automatic)
	}
}
