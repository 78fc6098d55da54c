// Package worker decides the commands of workers.
package worker

import (
	"maps"

	"google.golang.org/protobuf/proto"

	"github.com/roost/roost/commands/decision"
	v1 "github.com/roost/roost/proto/roost/v1"
	"github.com/roost/roost/proto/subjects"
)

// Reads is the state that these decisions need.
type Reads interface {
	Worker(name string) *v1.Worker
}

// Verbs returns the commands of workers.
func Verbs[S Reads]() []decision.Verb[S] {
	return []decision.Verb[S]{
		decision.Rules[S, *v1.RegisterWorkerRequest]{Internal: true, Decide: register[S]}.Named(subjects.Register),
	}
}

// register logs nothing for a worker that comes back the same, so a restart
// leaves every answer as it was.
func register[S Reads](state S, stamp decision.Stamp, request *v1.RegisterWorkerRequest) (decision.Outcome, error) {
	known, labels := state.Worker(stamp.Ref.Name), request.GetMetadata().GetLabels()
	if known != nil && proto.Equal(known.GetSpec(), request.GetSpec()) && maps.Equal(known.GetMetadata().GetLabels(), labels) {
		return decision.Outcome{}, nil
	}
	return stamp.Record(&v1.WorkerRegistered{Labels: labels, Spec: request.GetSpec()}), nil
}
