package integration_test

import (
	"fmt"
	"slices"

	"pgregory.net/rapid"

	"github.com/roost/roost/projections/views"
	"github.com/roost/roost/proto/kinds"
	v1 "github.com/roost/roost/proto/roost/v1"
	"github.com/roost/roost/proto/subjects"
)

func (b *fixture) drawWorkerStep(t *rapid.T, actor string) step {
	worker := rapid.SampledFrom([]string{"w", "v"}).Draw(t, "worker")
	switch rapid.IntRange(0, 6).Draw(t, "worker step") {
	case 0:
		state := rapid.SampledFrom([]v1.Worker_State{v1.Worker_LOST, v1.Worker_OFFLINE, v1.Worker_DRAINED}).Draw(t, "state")
		return func() string { return errorCode(b.reportWorker(worker, state)) }
	case 1:
		verb := rapid.SampledFrom([]string{"drain", "resume", "resume", "delete"}).Draw(t, "verb")
		return func() string { return codeOf(b.request("_.worker."+verb, "", `{"name":"`+worker+`"}`)()) }
	case 2, 3:
		return func() string { return errorCode(b.register(worker, 1)) }
	case 4:
		run := rapid.SampledFrom([]string{"a", "s#1", "leaving"}).Draw(t, "run")
		return func() string {
			return errorCode(b.send("acme", kinds.Executable, subjects.Evacuate, &v1.EvacuateExecutableRequest{Name: b.runName(run)}))
		}
	default:
		return func() string {
			return errorCode(b.send("acme", kinds.Actor, subjects.Evacuate, &v1.EvacuateActorRequest{Name: actor}))
		}
	}
}

func (b *fixture) drawSnapshotStep(t *rapid.T, name string, request func(subject, body string) step) step {
	other := rapid.SampledFrom(actorNames).Draw(t, "other")
	// By position, since snapshots' names are random.
	kept := append(b.actor(other).GetStatus().GetSnapshots(), "none", "none")
	snapshot := kept[rapid.IntRange(0, 1).Draw(t, "snapshot")]
	return rapid.SampledFrom([]step{
		request("acme.tag.create", fmt.Sprintf(`{"metadata":{"name":"v"},"spec":{"snapshot":%q,"scope":"TENANT"}}`, snapshot)),
		request("acme.tag.delete", `{"name":"v"}`),
		request("acme.actor.create", fmt.Sprintf(`{"metadata":{"name":%q},"spec":{"template":"t","sourceTag":{"name":"v"}}}`, name)),
		request("acme.actor.fork", fmt.Sprintf(`{"name":%q,"from":%q,"snapshot":%q}`, name, other, snapshot)),
		request("acme.actor.fork", fmt.Sprintf(`{"name":%q,"from":%q}`, name, other)),
		request("acme.snapshot.delete", fmt.Sprintf(`{"name":%q}`, snapshot)),
		request("acme.actor.salvage", fmt.Sprintf(`{"name":%q}`, name)),
		request("acme.actor.resume", fmt.Sprintf(`{"name":%q,"force":true}`, name)),
		request("acme.actor.revert", fmt.Sprintf(`{"name":%q,"snapshot":%q}`, name, snapshot)),
	}).Draw(t, "snapshot step")
}

// checkSnapshots wants READY exactly those that an actor or the tag names.
func checkSnapshots(t *rapid.T, s views.State) {
	var needed, ready []string
	for _, name := range actorNames {
		status := s.Actor("acme", name).GetStatus()
		needed = append(needed, status.GetSnapshots()...)
		pinIsGone := slices.ContainsFunc(status.GetPinnedSnapshots(), func(pinned *v1.PinnedSnapshot) bool {
			return !slices.Contains(status.GetSnapshots(), pinned.GetName())
		})
		latestIsGone := status.GetLatestSnapshot() != "" && !slices.Contains(needed, status.GetLatestSnapshot())
		// A fork that waits has a parent from which a snapshot is due.
		forgotten := status.AwaitsParent() && s.Actor("acme", status.GetOrigin().GetActor()).GetStatus().GetSaving().GetRequestTime() == nil
		if len(status.GetSnapshots())-len(status.GetPinnedSnapshots()) > 2 || pinIsGone || latestIsGone || forgotten {
			t.Fatalf("actor %s is %v", name, status)
		}
	}
	if tag := s.Tag("acme", "v"); tag != nil {
		needed = append(needed, tag.GetSpec().GetSnapshot())
	}
	for _, ref := range s.Indexed(kinds.Snapshot, views.InState(v1.Snapshot_READY.String())) {
		ready = append(ready, ref.Name)
	}
	if slices.Sort(needed); !slices.Equal(slices.Compact(needed), ready) {
		t.Fatalf("%v are needed, and %v are kept", needed, ready)
	}
}
