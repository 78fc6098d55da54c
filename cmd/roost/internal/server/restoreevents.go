package server

import (
	"slices"
	"time"

	"google.golang.org/protobuf/types/known/timestamppb"

	"github.com/roost/roost/cmd/roost/internal/backup"
	"github.com/roost/roost/commands/decision"
	"github.com/roost/roost/events"
	"github.com/roost/roost/projections/views"
	"github.com/roost/roost/proto/codec"
	"github.com/roost/roost/proto/kinds"
	v1 "github.com/roost/roost/proto/roost/v1"
)

// maxRestoreEvents bounds one of the commits that a restore adds.
const maxRestoreEvents = 500

// detachWorkers begins the new log with the events of backup.DetachWorkers. That log has no writer yet,
// and no server starts on it until the restore has finished, so none sees the state before them.
func (r *restore) detachWorkers(saves *backup.Saves, end time.Time, add func(events.Sealed) error) (lost backup.Unsaved, _ error) {
	var facts []decision.Fact
	if err := r.views.Read(func(s views.State) { facts, lost = backup.DetachWorkers(s, saves, end) }); err != nil {
		return lost, err
	}
	for chunk := range slices.Chunk(facts, maxRestoreEvents) {
		commit, err := r.seal(chunk)
		if err == nil {
			err = add(commit)
		}
		if err != nil {
			return lost, err
		}
	}
	return lost, nil
}

// seal makes the next commit of facts that each happen to a different object, which exists.
func (r *restore) seal(facts []decision.Fact) (events.Sealed, error) {
	head := r.views.Head()
	commit := &v1.Commit{LogId: head.LogID, Epoch: head.Epoch, Time: timestamppb.New(head.Time)}
	for _, fact := range facts {
		payload, err := codec.Marshal(fact.Event)
		if err != nil {
			return events.Sealed{}, err
		}
		var metadata *v1.Metadata
		if err := r.views.Read(func(s views.State) { metadata = s.Get(fact.Ref).GetMetadata() }); err != nil {
			return events.Sealed{}, err
		}
		eventType := kinds.TypeOf(fact.Event)
		commit.Events = append(commit.Events, &v1.Event{
			Type: string(eventType), SchemaVersion: kinds.Events()[eventType].Version, Payload: payload,
			Tenant: fact.Ref.Tenant, Kind: string(fact.Ref.Kind), Name: fact.Ref.Name, Uid: metadata.GetUid(), Version: metadata.GetVersion() + 1,
			Time: commit.GetTime(), Principal: "system",
		})
	}
	return events.Seal(head, commit)
}
