package commands

import (
	"crypto/sha256"
	"time"

	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/types/known/durationpb"

	"github.com/roost/roost/commands/access"
	"github.com/roost/roost/commands/decision"
	"github.com/roost/roost/commands/decision/rules"
	"github.com/roost/roost/projections"
	"github.com/roost/roost/projections/views"
	"github.com/roost/roost/proto/apierr"
	"github.com/roost/roost/proto/codec"
	"github.com/roost/roost/proto/kinds"
	v1 "github.com/roost/roost/proto/roost/v1"
	"github.com/roost/roost/proto/subjects"
	"github.com/roost/roost/proto/syntax/names"
	"github.com/roost/roost/proto/sys/trace"
)

// MaxWait bounds a command's `wait`.
const MaxWait = time.Hour

// Principal is who sent a command, as its events record.
type Principal string

// envelope is what a door knows of a command without reading its body.
type envelope struct {
	principal Principal
	internal  bool
	// caller is whose rights the command has. With a worker it is also held to that one's own work.
	caller      access.Caller
	worker      string
	tenant      string
	kind        kinds.Kind
	verb        subjects.Verb
	id          string
	traceparent string
	// epoch is set if only the writer of that epoch may decide the command.
	epoch uint64
	// size is what the command counts against the queue's bytes.
	size int
	// gone is closed once the caller has hung up, if its door can tell.
	gone <-chan struct{}
}

// command is a valid request on its way through the writer.
type command struct {
	envelope
	rules           *decision.Verb
	ref             kinds.Ref
	request         proto.Message
	bodyHash        []byte
	wait            time.Duration
	arrived, queued time.Time
	claim           decision.Claim
	// place is set while the command is in the waitlist.
	place *place

	result result
	// repeated is set if the result came from a receipt.
	repeated bool
	// dismissed is set if the result is final without a decision.
	dismissed bool
	// done is called once, and must not block.
	done func(result)
}

// result is a command's outcome. A refusal has only err; a missed goal has all of it.
type result struct {
	// after has the position and the object, which may be only in wire form.
	after   projections.Applied
	details []byte
	err     error
}

// prepare decodes and validates a command, in its door's goroutine and before any lookup.
func (r Registry) prepare(e envelope, decode func(proto.Message, *apierr.Faults) error) (*command, error) {
	verb, err := r.find(e.kind, e.verb, e.internal)
	if err != nil {
		return nil, err
	}
	e.traceparent = trace.Clean(e.traceparent)
	c := &command{envelope: e, rules: verb, request: verb.NewRequest(), arrived: time.Now()}
	var faults apierr.Faults
	if err := decode(c.request, &faults); err != nil {
		return nil, err
	}
	c.checkShared(&faults)
	verb.Validate(c.request, &faults)
	if err := faults.Err(); err != nil {
		return nil, err
	}
	if err := verb.Conceal(c.ref, c.request); err != nil {
		return nil, err
	}
	if verb.Claim != nil {
		c.claim = verb.Claim(c.ref, c.request)
	}
	if c.id != "" {
		c.bodyHash, err = hashBody(c)
	}
	return c, err
}

// permitted is asked in the state that the command is decided in, so nothing can change between the two.
func (c *command) permitted(state views.State) error {
	if c.worker != "" {
		return access.CheckReport(state, c.worker, c.ref, c.request)
	}
	return c.caller.MayCommand(state, c.ref, c.verb, c.request)
}

// checkUID refuses a conditional delete if another object has taken the name.
func (c *command) checkUID(state views.State) error {
	request, conditional := c.request.(interface{ GetUid() string })
	if !conditional || c.verb != subjects.Delete || request.GetUid() == "" {
		return nil
	}
	object := state.Get(c.ref)
	if object == nil {
		return nil // the verb answers that
	}
	_, err := rules.Revised(c.ref, object.GetMetadata(), &v1.Metadata{Uid: request.GetUid()})
	return err
}

// checkShared checks, and takes note of, the parts that are the same for all verbs.
func (c *command) checkShared(faults *apierr.Faults) {
	faults.Check("tenant", c.kind.CheckTenant(c.tenant))
	faults.Check(subjects.HeaderCommandID, names.CheckCommandID(c.id))
	var metadata *v1.Metadata
	if request, ok := c.request.(interface{ GetMetadata() *v1.Metadata }); ok {
		metadata = request.GetMetadata()
	}
	// An update may be named either way, so that what a query returned can be sent back.
	name, path := metadata.GetName(), "metadata.name"
	if request, ok := c.request.(interface{ GetName() string }); ok && (request.GetName() != "" || name == "") {
		name, path = request.GetName(), "name"
	}
	c.ref = c.kind.Ref(c.tenant, name)
	if _, nameless := c.request.(interface{ Selects() }); !nameless {
		faults.Check(path, c.kind.CheckName(name))
	}
	if metadata != nil {
		rules.CheckMetadata(metadata, c.ref, faults)
	}
	if request, ok := c.request.(interface{ GetWait() *durationpb.Duration }); ok {
		rules.CheckDuration("wait", request.GetWait(), 0, MaxWait, faults)
		if c.rules.Goal != nil || c.rules.Claim != nil {
			c.wait = request.GetWait().AsDuration()
		}
	}
}

// hashBody goes by meaning, not spelling, so a retry may come through another
// door. It leaves out `wait`, which a retry has good reason to change.
func hashBody(c *command) ([]byte, error) {
	message := c.request.ProtoReflect()
	if field := message.Descriptor().Fields().ByName("wait"); field != nil && message.Has(field) {
		defer message.Set(field, message.Get(field))
		message.Clear(field)
	}
	subject := subjects.Command(c.tenant, c.kind, c.verb)
	text, err := codec.Append(append(append(make([]byte, 0, len(subject)+1+c.size), subject...), ' '), c.request)
	sum := sha256.Sum256(text)
	return sum[:], err
}
