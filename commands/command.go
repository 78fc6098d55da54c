package commands

import (
	"crypto/sha256"
	"slices"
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
	"github.com/roost/roost/proto/sys/waits"
)

// MaxWait bounds a command's `wait`.
const MaxWait = time.Hour

// Principal is who sent a command, as its events record.
type Principal string

// The server's own principals carry on with what was accepted before, and are needed for it to start.
const (
	systemPrincipal       Principal = "system"
	boskosConfigPrincipal Principal = "boskos-config"
)

// envelope is what is known of a command without reading its body.
type envelope struct {
	principal Principal
	// internal is set if the server itself sends the command, which may then use an internal verb.
	internal bool
	// caller is whose rights the command has.
	caller access.Caller
	// worker, if set, limits the command to that worker's own registration and reports.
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
	// gone is closed once the caller has hung up, if its transport can tell.
	gone <-chan struct{}
}

// command is a valid request on its way through the writer.
type command struct {
	envelope
	// hooks and rules are what the registry has for the command's kind and verb.
	hooks           *Kind
	rules           *decision.Verb
	ref             kinds.Ref
	request         proto.Message
	bodyHash        []byte
	wait            time.Duration
	arrived, queued time.Time
	// wants is what the command asks of the waitlist, and entry its entry while it is there.
	wants decision.QueueRequest
	entry *waitEntry

	result result
	// repeated is set if the result came from a receipt.
	repeated bool
	// rejected is set if the result is an error that no decision can change.
	rejected bool
	// done is called once, and must not block.
	done func(Result)
}

// result is a Result while the writer still works on it.
type result struct {
	// after has the position and the object, which may be only in wire form.
	after   projections.Applied
	details []byte
	err     error
}

// prepare decodes and validates a command. It runs in the caller's goroutine, before the command is queued.
func (r Registry) prepare(e envelope, decode Decoder) (*command, error) {
	kind, verb, err := r.find(e.kind, e.verb, e.internal)
	if err != nil {
		return nil, err
	}
	e.traceparent = trace.Clean(e.traceparent)
	c := &command{envelope: e, hooks: kind, rules: verb, request: verb.NewRequest(), arrived: time.Now()}
	var violations apierr.Faults
	if err := decode(c.request, &violations); err != nil {
		return nil, err
	}
	c.readCommonFields(&violations)
	verb.Validate(c.request, &violations)
	if err := violations.Err(); err != nil {
		return nil, err
	}
	if err := verb.Conceal(c.ref, c.request); err != nil {
		return nil, err
	}
	if verb.Queue != nil {
		c.wants = verb.Queue(c.ref, c.request)
	}
	if c.id != "" {
		c.bodyHash, err = hashBody(c)
	}
	return c, err
}

// systemCommand is one that the writer makes itself, and so neither validates nor queues.
func systemCommand(kind *Kind, verb *decision.Verb, ref kinds.Ref, request proto.Message) *command {
	e := envelope{principal: systemPrincipal, internal: true, caller: access.Admin(), tenant: ref.Tenant, kind: ref.Kind, verb: verb.Name}
	return &command{envelope: e, hooks: kind, rules: verb, ref: ref, request: request}
}

// readCommonFields checks the parts that are the same for all verbs, and sets the command's ref and wait from them.
func (c *command) readCommonFields(violations *apierr.Faults) {
	violations.Check("tenant", c.kind.CheckTenant(c.tenant))
	violations.Check(subjects.HeaderCommandID, names.CheckCommandID(c.id))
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
		violations.Check(path, c.kind.CheckName(name))
	}
	if metadata != nil {
		rules.CheckMetadata(metadata, c.ref, violations)
	}
	if request, ok := c.request.(interface{ GetWait() *durationpb.Duration }); ok {
		rules.CheckDuration("wait", request.GetWait(), 0, MaxWait, violations)
		if c.rules.Goal != nil || c.rules.Queue != nil {
			c.wait = request.GetWait().AsDuration()
		}
	}
}

// hashBody hashes the decoded request, so that a retry may come in another format.
// It leaves out `wait`, which a retry has good reason to change.
func hashBody(c *command) ([]byte, error) {
	message := c.request.ProtoReflect()
	if field := message.Descriptor().Fields().ByName("wait"); field != nil && message.Has(field) {
		defer message.Set(field, message.Get(field))
		message.Clear(field)
	}
	subject := subjects.Command(c.tenant, c.kind, c.verb)
	text := append(make([]byte, 0, len(subject)+1+c.size), subject...)
	text, err := codec.Append(append(text, ' '), c.request)
	sum := sha256.Sum256(text)
	return sum[:], err
}

// decide is the pure part of a command: the checks that depend on state, the verb's decision, and the kind's hooks around it.
func (c *command) decide(state views.State, stamp decision.Stamp) (decision.Outcome, error) {
	if err := c.authorize(state); err != nil {
		return decision.Outcome{}, err
	}
	if err := c.checkUID(state); err != nil {
		return decision.Outcome{}, err
	}
	request := c.request
	if c.hooks.Rewrite != nil && !c.rules.Internal {
		request = c.hooks.Rewrite(state, stamp, request)
	}
	outcome, err := c.rules.Decide(state, stamp, request)
	if err != nil || c.hooks.Limit == nil {
		return outcome, err
	}
	return c.hooks.Limit(state, c.ref, c.verb, outcome)
}

// authorize goes by the state that the command is decided in, so nothing can change between the two.
func (c *command) authorize(state views.State) error {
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

// isNewWork reports whether a low disk refuses the command.
func (c *command) isNewWork() bool {
	own := c.worker != "" || c.principal == systemPrincipal || c.principal == boskosConfigPrincipal
	return !own && c.verb != subjects.Delete && !slices.Contains(c.hooks.OnLowDisk, c.verb)
}

// reject gives the command an error as its result, in place of a decision.
func (c *command) reject(err error) {
	c.rejected, c.result = true, result{err: err}
}

func (c *command) hungUp() bool { return waits.IsClosed(c.gone) }

// deadline is when the command's `wait` is over.
func (c *command) deadline() time.Time { return c.arrived.Add(c.wait) }
