// Package decision is the shape of a verb: a check of its request, a pure function from state and
// request to events, and the goal that `wait` waits for. It also has the types of a kind's hooks.
package decision

import (
	"crypto/sha256"
	"slices"
	"time"

	"github.com/google/uuid"
	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/reflect/protoreflect"

	"github.com/roost/roost/projections/views"
	"github.com/roost/roost/proto/apierr"
	"github.com/roost/roost/proto/kinds"
	"github.com/roost/roost/proto/subjects"
	"github.com/roost/roost/proto/sys/clock"
)

// Stamp is all that a decision knows beyond the state and its request.
type Stamp struct {
	// Ref is the object that the command names.
	Ref kinds.Ref
	// Time is log time, which never decreases from one command to the next.
	Time time.Time
	// Skew is how the wall clock differs from it.
	Skew clock.Skew
	// Seed is random, and new for each command.
	Seed uuid.UUID
	// Position is that of the last event before the command's.
	Position uint64
	// RestoreFence is greater than every attempt number that was given out before the log was last restored.
	RestoreFence uint64
	// UpSince is when the last outage ended. No caller could reach the server just before it.
	UpSince time.Time
	// ByTenant is set if a tenant's token sent it. Work that goes on later must have no more rights than that.
	ByTenant bool
	// Queue is set for a verb whose callers wait in a queue.
	Queue QueuePosition
}

// UID is the uid that an object gets if this command creates it.
func (s Stamp) UID(ref kinds.Ref) string {
	if ref == s.Ref {
		return s.Seed.String()
	}
	const randomVersion = 4
	return uuid.NewHash(sha256.New(), s.Seed, []byte(string(ref.Kind)+"/"+ref.Name), randomVersion).String()
}

// Fact is an event and the object that it happens to.
type Fact struct {
	Ref   kinds.Ref
	Event proto.Message
}

// Outcome is an accepted command. One without facts changes nothing.
type Outcome struct {
	Facts []Fact
	// Details is the kind's reply message, holding only its own further fields.
	Details proto.Message
	// Shown are further objects for the reply, as the facts leave them.
	Shown []Shown
	// Unserved is the answer to a queued command that cannot be served yet. The facts are logged
	// all the same, and a caller who waits keeps its position.
	Unserved error
	// DecideAgain has an unserved command decided once more, after its own facts are applied.
	DecideAgain bool
}

// Shown puts an object into a field of the reply.
type Shown struct {
	Field protoreflect.Name
	Ref   kinds.Ref
}

// Record returns the outcome in which the events happen to the command's object.
func (s Stamp) Record(events ...proto.Message) Outcome {
	return Outcome{}.And(s.Ref, events...)
}

// And adds events that happen to an object.
func (o Outcome) And(ref kinds.Ref, events ...proto.Message) Outcome {
	for _, event := range events {
		o.Facts = append(o.Facts, Fact{Ref: ref, Event: event})
	}
	return o
}

// Then adds the facts of other outcomes.
func (o Outcome) Then(others ...Outcome) Outcome {
	for _, other := range others {
		o.Facts = slices.Concat(o.Facts, other.Facts)
	}
	return o
}

// Progress is how a command's goal stands.
type Progress struct {
	// Done is set once the goal is reached, or can no longer be.
	Done bool
	// Err is why the goal was missed. While the goal is still open it is the answer
	// if the wait ends now, for when the usual DEADLINE_EXCEEDED would mislead.
	Err error
}

// Goal checks the command's object, as the command and each later event left it.
type Goal func(object kinds.Object, deleted bool) Progress

// Gone is the goal of a delete.
func Gone(_ kinds.Object, deleted bool) Progress { return Progress{Done: deleted} }

// Verb is one command of a kind.
type Verb struct {
	Name subjects.Verb
	// Internal verbs are the server's own; the API refuses them.
	Internal   bool
	NewRequest func() proto.Message
	// Validate checks all but name, metadata and wait, which every verb shares.
	Validate func(proto.Message, *apierr.Faults)
	// Conceal takes secrets out of a valid request, before it is hashed, queued or forwarded.
	Conceal func(kinds.Ref, proto.Message) error
	Decide  func(views.State, Stamp, proto.Message) (Outcome, error)
	// Goal is nil if the command is done once it is durable.
	Goal Goal
	// Queue is nil unless callers queue for what the verb gives.
	Queue func(kinds.Ref, proto.Message) QueueRequest
}

// Rules are the parts of a verb, in the types of its request R. Only Decide is required.
type Rules[R proto.Message] struct {
	Internal bool
	Validate func(R, *apierr.Faults)
	Conceal  func(kinds.Ref, R) error
	Decide   func(views.State, Stamp, R) (Outcome, error)
	Goal     Goal
	Queue    func(kinds.Ref, R) QueueRequest
}

// Named makes a verb of the rules.
func (r Rules[R]) Named(name subjects.Verb) Verb {
	var none R
	var claim func(kinds.Ref, proto.Message) QueueRequest
	if r.Queue != nil {
		claim = func(ref kinds.Ref, message proto.Message) QueueRequest {
			request, _ := message.(R)
			return r.Queue(ref, request)
		}
	}
	return Verb{
		Name: name, Internal: r.Internal, Goal: r.Goal, Queue: claim,
		NewRequest: func() proto.Message { return none.ProtoReflect().New().Interface() },
		Validate: func(message proto.Message, violations *apierr.Faults) {
			if request, ok := message.(R); ok && r.Validate != nil {
				r.Validate(request, violations)
			}
		},
		Conceal: func(ref kinds.Ref, message proto.Message) error {
			if request, ok := message.(R); ok && r.Conceal != nil {
				return r.Conceal(ref, request)
			}
			return nil
		},
		Decide: func(state views.State, stamp Stamp, message proto.Message) (Outcome, error) {
			request, _ := message.(R)
			return r.Decide(state, stamp, request)
		},
	}
}
