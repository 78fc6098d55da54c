package fleet

import (
	"github.com/roost/roost/projections"
	"github.com/roost/roost/proto/kinds"
	v1 "github.com/roost/roost/proto/roost/v1"
)

// mayConcernWorkers is the quick half of the filter of changes: it drops the events that no worker needs.
func mayConcernWorkers(event projections.Applied) bool {
	switch event.Ref.Kind {
	case kinds.Actor:
		return event.Type != "ActorCreated" // a new actor is on no worker
	case kinds.Executable, kinds.Worker:
		return true
	case kinds.Snapshot:
		return event.Type == "SnapshotExpired"
	case kinds.Tenant:
		return event.Deleted
	default:
		return false
	}
}

// messageFor is the other half: it returns what this worker is told of such an event, or nil.
func (s *session) messageFor(event projections.Applied) *v1.LinkDown {
	if event.Position <= s.position {
		return nil
	}
	switch object := event.Object.(type) {
	case *v1.Actor:
		if s.follows(object, event.Deleted) {
			return &v1.LinkDown{Message: &v1.LinkDown_Actor{Actor: object}, Traceparent: event.Traceparent}
		}
	case *v1.Executable:
		if !s.serves(event.Ref.Tenant) {
			return nil
		}
		// Of another worker's it needs only the name: its own programs may be waiting for that one's ports.
		if event.Deleted || object.GetStatus().GetWorker() != s.name {
			object = &v1.Executable{Metadata: &v1.Metadata{Tenant: event.Ref.Tenant, Name: event.Ref.Name}}
		}
		return &v1.LinkDown{Message: &v1.LinkDown_Executable{Executable: object}}
	case *v1.Snapshot:
		if s.serves(event.Ref.Tenant) {
			return &v1.LinkDown{Message: &v1.LinkDown_SnapshotExpired{SnapshotExpired: object.GetSpec()}}
		}
	case *v1.Tenant:
		return &v1.LinkDown{Message: &v1.LinkDown_TenantDeleted{TenantDeleted: true}}
	case *v1.Worker:
		if event.Ref.Name == s.name && isDrained(object) {
			return drainedMessage()
		}
	}
	return nil
}

// follows reports whether the worker is told of a change of an actor. It is for as long as
// the actor concerns it, and once more, so that it learns that this is over.
func (s *session) follows(actor *v1.Actor, deleted bool) bool {
	uid, concerns := actor.GetMetadata().GetUid(), actor.GetStatus().Concerns(s.name)
	told := s.assigned[uid]
	if concerns && !deleted {
		s.assigned[uid] = true
	} else if told {
		delete(s.assigned, uid)
	}
	return concerns || told
}

// isDrained reports whether a worker that is shutting down has nothing left to save.
func isDrained(worker *v1.Worker) bool {
	return worker.GetStatus().GetState() == v1.Worker_DRAINED && worker.GetStatus().GetLeaving()
}

func drainedMessage() *v1.LinkDown {
	return &v1.LinkDown{Message: &v1.LinkDown_Drained{Drained: true}}
}
