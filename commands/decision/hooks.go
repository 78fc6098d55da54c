package decision

import (
	"time"

	"google.golang.org/protobuf/proto"

	"github.com/roost/roost/projections/views"
	"github.com/roost/roost/proto/kinds"
	"github.com/roost/roost/proto/subjects"
)

// Hook is a decision about one object that no request asks for, and so none that can be refused.
type Hook func(views.State, Stamp) Outcome

// ClockStep is what a kind logs when log time steps forward, so that the skipped time is not metered.
type ClockStep struct {
	// Affected names the objects that may be metered.
	Affected func(views.State) []kinds.Ref
	// Decide runs for each of them. From is the log time before the step, and the stamp has that after it.
	Decide func(state views.State, stamp Stamp, from time.Time) Outcome
}

// DryRun lets a kind's hooks stand in for the work that a dry run leaves out, and that later steps depend on.
type DryRun interface {
	// State has the effects of all steps so far.
	State() views.State
	// Send decides a command as if the server had sent it, and returns its refusal.
	Send(ref kinds.Ref, verb subjects.Verb, request proto.Message) error
	// Record applies an event without a decision.
	Record(ref kinds.Ref, event proto.Message)
}

// DryRunStep is a valid command that a dry run is about to decide.
type DryRunStep struct {
	Ref kinds.Ref
	// Request may be changed.
	Request proto.Message
	// CodeBytes is the size of the code that the caller would upload before the command, or 0.
	CodeBytes uint64
}
