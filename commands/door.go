package commands

import (
	"io"
	"net/http"
	"strings"
	"sync/atomic"
	"time"

	"github.com/nats-io/nats.go"
	"google.golang.org/protobuf/proto"

	"github.com/roost/roost/commands/access"
	"github.com/roost/roost/commands/api/respond"
	"github.com/roost/roost/proto/apierr"
	"github.com/roost/roost/proto/codec"
	"github.com/roost/roost/proto/kinds"
	v1 "github.com/roost/roost/proto/roost/v1"
	"github.com/roost/roost/proto/subjects"
)

// HTTPRoot is the path under which commands are posted.
const HTTPRoot = "/v1/commands/"

// maxUndecodedBytes is what NATS holds for the door. Beyond it requests are
// dropped, so it is well above the point at which the queue refuses them.
const (
	maxUndecodedBytes      = 4 * maxOpenBytes
	maxUndecodedTokenBytes = maxOpenBytes / 4
)

// Door takes callers' commands over NATS and HTTP.
type Door struct {
	writer *Writer
	// bodyTimeout bounds the reading of a body over HTTP.
	bodyTimeout time.Duration
	closed      atomic.Bool
	rehearsals  *access.Shares
}

// NewDoor returns a door to the writer.
func NewDoor(writer *Writer, bodyTimeout time.Duration) *Door {
	return &Door{writer: writer, bodyTimeout: bodyTimeout, rehearsals: access.NewShares(maxRehearsals, access.Strict)}
}

// Close makes the door answer new commands with UNAVAILABLE. The server's own
// parts can still send theirs.
func (d *Door) Close() { d.closed.Store(true) }

// ServeNATS takes the commands of one account until its connection closes. A NATS
// message names no sender, so the account is the caller's identity.
func (d *Door) ServeNATS(conn *nats.Conn, caller access.Caller, meter respond.Meter) error {
	subscription, err := conn.Subscribe(subjects.CommandRoot+">", func(message *nats.Msg) {
		d.Handle(Message{
			Caller: caller,
			Words:  strings.Split(strings.TrimPrefix(message.Subject, subjects.CommandRoot), "."),
			Header: func(name string) string { return respond.Header(message, name) },
			Body:   message.Data,
		}, meter.Replier(conn, message))
	})
	if err != nil {
		return err
	}
	if !caller.IsAdmin() {
		return subscription.SetPendingLimits(nats.DefaultSubPendingMsgsLimit, maxUndecodedTokenBytes)
	}
	return subscription.SetPendingLimits(nats.DefaultSubPendingMsgsLimit, maxUndecodedBytes)
}

// HTTPHandler takes commands, each with the rights of the caller in its context.
func (d *Door) HTTPHandler() http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if r.Method != http.MethodPost {
			respond.WrongMethod(w, http.MethodPost)
			return
		}
		body, err := d.readBody(w, r)
		if err != nil {
			respond.Failure(codec.JSON, apierr.New(v1.Error_INVALID_ARGUMENT, "the body cannot be read: %v", err)).ToHTTP(w)
			return
		}
		replied := make(chan respond.Reply, 1)
		words := strings.Split(strings.TrimPrefix(r.URL.Path, HTTPRoot), "/")
		d.Handle(Message{access.From(r.Context()), words, r.Header.Get, body, r.Context().Done()}, func(reply respond.Reply) { replied <- reply })
		select {
		case reply := <-replied:
			reply.ToHTTP(w)
		case <-r.Context().Done():
		}
	})
}

// readBody reads one byte past the limit, which is enough for the decoder to refuse it.
func (d *Door) readBody(w http.ResponseWriter, r *http.Request) ([]byte, error) {
	controller := http.NewResponseController(w)
	if err := controller.SetReadDeadline(time.Now().Add(d.bodyTimeout)); err != nil {
		return nil, err
	}
	body, err := io.ReadAll(io.LimitReader(r.Body, codec.MaxBodyBytes+1))
	if err != nil || len(body) > codec.MaxBodyBytes {
		return body, err
	}
	// A deadline that passed during a `wait` would cancel the request.
	return body, controller.SetReadDeadline(time.Time{})
}

// Message is a command as any transport delivers it.
type Message struct {
	Caller access.Caller
	// Words should be the tenant, the kind and the verb.
	Words  []string
	Header func(name string) string
	Body   []byte
	Gone   <-chan struct{}
}

// Handle calls reply once, and does not block.
func (d *Door) Handle(k Message, reply func(respond.Reply)) {
	format := codec.FormatOf(k.Header(subjects.HeaderContentType))
	if k.isRehearsal() {
		d.takeRehearsal(k, format, reply)
		return
	}
	e, err := k.envelope()
	if err == nil && d.closed.Load() {
		err = errStopping
	}
	if err != nil {
		d.writer.metrics.count(envelope{}, err)
		reply(respond.Failure(format, err))
		return
	}
	d.writer.submit(e,
		func(request proto.Message, faults *apierr.Faults) error {
			return format.Decode(k.Body, request, faults)
		},
		func(r result) { reply(encodeResult(format, e.kind, r)) })
}

func (k Message) envelope() (envelope, error) {
	if len(k.Words) != 3 {
		return envelope{}, apierr.New(v1.Error_INVALID_ARGUMENT,
			"a command goes to %s<tenant>.<kind>.<verb> or %s<tenant>/<kind>/<verb>, where the tenant of a global kind is _", subjects.CommandRoot, HTTPRoot)
	}
	kind, err := kinds.Parse(k.Words[1])
	return envelope{
		principal: Principal(k.Caller.Principal()), caller: k.Caller, tenant: subjects.TenantOf(k.Words[0]), kind: kind, verb: subjects.Verb(k.Words[2]),
		id: k.Header(subjects.HeaderCommandID), traceparent: k.Header(subjects.HeaderTraceparent), size: len(k.Body), gone: k.Gone,
	}, err
}

func encodeResult(format codec.Format, kind kinds.Kind, r result) respond.Reply {
	if r.err != nil && r.after.Wire == nil {
		return respond.Failure(format, r.err)
	}
	reply := respond.Reply{Format: format, Code: apierr.Code(r.err)}
	var failure []byte
	var err error
	if r.err != nil {
		failure, err = codec.Marshal(apierr.From(r.err))
	}
	if err == nil {
		reply.Body, err = format.Encode(kind.ReplyType().Descriptor(), codec.ReplyWire(r.after.Position, failure, r.after.Wire, r.details))
	}
	if err != nil {
		return respond.Failure(format, err)
	}
	return reply
}
