// Package command serves commands and dry runs over NATS and HTTP. It parses them, hands them to the
// writer, and encodes the replies.
package command

import (
	"io"
	"net/http"
	"slices"
	"strings"
	"sync/atomic"
	"time"

	"github.com/nats-io/nats.go"
	"google.golang.org/protobuf/proto"

	"github.com/roost/roost/commands"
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

// NATS buffers this many bytes of an account's commands that are yet to be decoded. Beyond that it drops them
// without a reply, so both limits are well above the point at which the writer's queue refuses the account.
const (
	maxPendingAdminBytes = 4 * commands.MaxOpenBytes
	maxPendingTokenBytes = commands.MaxOpenBytes / 4
)

// Service takes callers' commands and dry runs over NATS and HTTP, and hands them to the writer.
type Service struct {
	writer *commands.Writer
	// bodyTimeout bounds the reading of a body over HTTP.
	bodyTimeout time.Duration
	closed      atomic.Bool
	dryRuns     *access.Shares
}

// New returns the endpoints of a writer.
func New(writer *commands.Writer, bodyTimeout time.Duration) *Service {
	return &Service{writer: writer, bodyTimeout: bodyTimeout, dryRuns: access.NewShares(maxDryRuns, access.Strict)}
}

// Close makes the endpoints answer new commands with UNAVAILABLE. The server's own parts can still send theirs.
func (s *Service) Close() { s.closed.Store(true) }

// ServeNATS takes the commands of one account until its connection closes. A NATS
// message names no sender, so the account is the caller's identity.
func (s *Service) ServeNATS(conn *nats.Conn, caller access.Caller, meter respond.Meter) error {
	subscription, err := conn.Subscribe(subjects.CommandRoot+">", func(message *nats.Msg) {
		s.Handle(Message{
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
		return subscription.SetPendingLimits(nats.DefaultSubPendingMsgsLimit, maxPendingTokenBytes)
	}
	return subscription.SetPendingLimits(nats.DefaultSubPendingMsgsLimit, maxPendingAdminBytes)
}

// HTTPHandler takes commands, each with the rights of the caller in its context.
func (s *Service) HTTPHandler() http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if r.Method != http.MethodPost {
			respond.WrongMethod(w, http.MethodPost)
			return
		}
		body, err := s.readBody(w, r, codec.MaxBodyBytes)
		if err != nil {
			respond.Failure(codec.JSON, err).ToHTTP(w)
			return
		}
		replied := make(chan respond.Reply, 1)
		s.Handle(Message{
			Caller: access.From(r.Context()),
			Words:  strings.Split(strings.TrimPrefix(r.URL.Path, HTTPRoot), "/"),
			Header: r.Header.Get,
			Body:   body,
			Gone:   r.Context().Done(),
		}, func(reply respond.Reply) { replied <- reply })
		select {
		case reply := <-replied:
			reply.ToHTTP(w)
		case <-r.Context().Done():
		}
	})
}

// readBody reads up to one byte past the limit, which is enough for the decoder to refuse the body.
func (s *Service) readBody(w http.ResponseWriter, r *http.Request, limit int64) (body []byte, _ error) {
	controller := http.NewResponseController(w)
	err := controller.SetReadDeadline(time.Now().Add(s.bodyTimeout))
	if err == nil {
		body, err = io.ReadAll(io.LimitReader(r.Body, limit+1))
	}
	if err == nil && int64(len(body)) <= limit {
		// A deadline that passed during a `wait` would cancel the request.
		err = controller.SetReadDeadline(time.Time{})
	}
	if err != nil {
		return nil, apierr.New(v1.Error_INVALID_ARGUMENT, "the body cannot be read: %v", err)
	}
	return body, nil
}

// Message is a command as any transport delivers it.
type Message struct {
	Caller access.Caller
	// Words are the end of the subject or the path. They should be the tenant, the kind and the verb.
	Words  []string
	Header func(name string) string
	Body   []byte
	// Gone is closed once the caller has hung up. It is nil if the transport cannot tell.
	Gone <-chan struct{}
}

// Handle calls reply once, perhaps from another goroutine. It does not wait for the command, and reply must not block.
func (s *Service) Handle(m Message, reply func(respond.Reply)) {
	format := codec.FormatOf(m.Header(subjects.HeaderContentType))
	if slices.Equal(m.Words, dryRunWords) {
		s.handleDryRun(m, format, reply)
		return
	}
	kind, err := parseKind(m.Words)
	if err == nil && s.closed.Load() {
		err = commands.ErrStopping
	}
	if err != nil {
		s.writer.CountRefusal(err)
		reply(respond.Failure(format, err))
		return
	}
	s.writer.Submit(commands.Request{
		Caller: m.Caller, Tenant: subjects.TenantOf(m.Words[0]), Kind: kind, Verb: subjects.Verb(m.Words[2]),
		ID: m.Header(subjects.HeaderCommandID), Traceparent: m.Header(subjects.HeaderTraceparent),
		Size: len(m.Body), Gone: m.Gone,
	}, bodyDecoder(format, m.Body), func(result commands.Result) { reply(encodeResult(format, kind, result)) })
}

func parseKind(words []string) (kinds.Kind, error) {
	if len(words) != 3 {
		return "", apierr.New(v1.Error_INVALID_ARGUMENT,
			"a command goes to %s<tenant>.<kind>.<verb> or %s<tenant>/<kind>/<verb>, where the tenant of a global kind is _",
			subjects.CommandRoot, HTTPRoot)
	}
	return kinds.Parse(words[1])
}

func bodyDecoder(format codec.Format, body []byte) commands.Decoder {
	return func(request proto.Message, violations *apierr.Faults) error {
		return format.Decode(body, request, violations)
	}
}

func encodeResult(format codec.Format, kind kinds.Kind, result commands.Result) respond.Reply {
	if result.Err != nil && result.Object == nil {
		return respond.Failure(format, result.Err)
	}
	var failure []byte
	if result.Err != nil {
		var err error
		failure, err = codec.Marshal(apierr.From(result.Err))
		if err != nil {
			return respond.Failure(format, err)
		}
	}
	wire := codec.ReplyWire(result.Position, failure, result.Object, result.Details)
	body, err := format.Encode(kind.ReplyType().Descriptor(), wire)
	if err != nil {
		return respond.Failure(format, err)
	}
	return respond.Reply{Format: format, Code: apierr.Code(result.Err), Body: body}
}
