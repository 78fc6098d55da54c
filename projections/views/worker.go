package views

import (
	"google.golang.org/protobuf/proto"

	"github.com/roost/roost/proto/kinds"
	v1 "github.com/roost/roost/proto/roost/v1"
)

// Workers is the fold of workers.
func Workers() Fold {
	return foldOf(newWorker, updateWorker, func(*v1.Worker) Keys { return Keys{Indexed: []Key{anyWorker}} })
}

const anyWorker Key = "any"

// Worker reads one worker.
func (s State) Worker(name string) *v1.Worker {
	return get[*v1.Worker](s, kinds.Worker.Ref("", name))
}

// Workers returns all, by name.
func (s State) Workers() []*v1.Worker { return indexedObjects[*v1.Worker](s, kinds.Worker, anyWorker) }

// ActiveWorkers returns the workers that take new work, by name.
func (s State) ActiveWorkers() []*v1.Worker {
	return indexedObjects[*v1.Worker](s, kinds.Worker, InState(v1.Worker_ACTIVE.String()))
}

func newWorker(e *v1.WorkerRegistered) *v1.Worker {
	worker := &v1.Worker{Metadata: &v1.Metadata{}, Status: &v1.WorkerStatus{}}
	updateWorker(worker, e)
	return worker
}

func updateWorker(worker *v1.Worker, event proto.Message) effect {
	s := worker.GetStatus()
	switch e := event.(type) {
	case *v1.WorkerRegistered:
		worker.Metadata.Labels, worker.Spec = e.GetLabels(), e.GetSpec()
		s.Unreachable, s.LastHeartbeatTime = false, nil
		s.State, s.Message, s.Leaving = v1.Worker_ACTIVE, "", e.GetLeaving()
		if s.GetLeaving() || s.GetCordoned() {
			s.State = v1.Worker_DRAINING
		}
	case *v1.WorkerDrainRequested:
		s.Cordoned = true
		if s.GetState() == v1.Worker_ACTIVE {
			s.State = v1.Worker_DRAINING
		}
	case *v1.WorkerResumed:
		s.Cordoned = false
		if s.GetState().Up() && !s.GetLeaving() {
			s.State = v1.Worker_ACTIVE
		}
	case *v1.WorkerDrained:
		s.State = v1.Worker_DRAINED
	case *v1.WorkerConnectionChanged:
		s.Unreachable, s.Message = e.GetUnreachable(), ""
		if s.GetUnreachable() {
			s.Message = "it is not connected"
		}
	case *v1.WorkerLeft:
		s.State, s.Message, s.Leaving = v1.Worker_OFFLINE, "", false
	case *v1.WorkerLost:
		s.State, s.Message, s.LastHeartbeatTime = v1.Worker_LOST, e.GetMessage(), e.GetLastHeartbeatTime()
	case *v1.WorkerDeleted:
		return deleted
	default:
		return illegal
	}
	return updated
}
