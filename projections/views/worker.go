package views

import (
	"google.golang.org/protobuf/proto"

	"github.com/roost/roost/proto/kinds"
	v1 "github.com/roost/roost/proto/roost/v1"
)

// Workers is the fold of workers.
func Workers() Fold { return foldOf(newWorker, updateWorker, nil) }

// Worker reads one worker.
func (s State) Worker(name string) *v1.Worker {
	return get[*v1.Worker](s, kinds.Worker.Ref("", name))
}

// ActiveWorkers returns the workers that take actors, by name.
func (s State) ActiveWorkers() []*v1.Worker {
	return listed[*v1.Worker](s, kinds.Worker, InState(v1.Worker_ACTIVE.String()))
}

func newWorker(e *v1.WorkerRegistered) *v1.Worker {
	return &v1.Worker{Metadata: &v1.Metadata{Labels: e.GetLabels()}, Spec: e.GetSpec(), Status: &v1.WorkerStatus{State: v1.Worker_ACTIVE}}
}

func updateWorker(worker *v1.Worker, event proto.Message) fate {
	e, ok := event.(*v1.WorkerRegistered)
	if !ok {
		return illegal
	}
	worker.Metadata.Labels, worker.Spec = e.GetLabels(), e.GetSpec()
	return updated
}
