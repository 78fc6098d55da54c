// Package client is Roost's Go client.
//
// Every command gets an id and is retried under it while its outcome is unknown,
// so it applies once. Errors from the server are *roostv1.Error; apierr.Code
// gives the code of any error.
//
// This package and the API's types under proto/ are all of the module that other programs should import.
package client

import (
	"cmp"
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"time"

	"github.com/google/uuid"
	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/reflect/protoreflect"
	"google.golang.org/protobuf/types/known/durationpb"

	"github.com/roost/roost/proto/apierr"
	"github.com/roost/roost/proto/kinds"
	v1 "github.com/roost/roost/proto/roost/v1"
	"github.com/roost/roost/proto/subjects"
	"github.com/roost/roost/proto/syntax/names"
	"github.com/roost/roost/proto/sys/retry"
	"github.com/roost/roost/proto/sys/waits"
)

// Config says how to reach a server. It needs one of the URLs.
type Config struct {
	// NATSURL, if set, carries commands and queries.
	NATSURL string
	// HTTPURL carries watches, logs, commands in actors and files, and the rest if there is no NATSURL.
	// For a cluster each is the servers' URLs between commas.
	HTTPURL string
	Token   string
	// TLS is for https:// and tls://. Nil trusts the system's authorities.
	TLS *tls.Config
	// Timeout bounds a call with its retries, beyond the call's own wait. 0 means 30 s.
	Timeout time.Duration
}

// Client is safe for concurrent use.
type Client struct {
	transport transport
	http      *httpTransport // nil without an HTTPURL
	timeout   time.Duration
}

// call is one command or query.
type call struct {
	command bool
	tenant  string
	kind    kinds.Kind
	verb    subjects.Verb
	id      string
	request proto.Message
}

// response is a binary reply. If failed, it parses as a roost.v1.ErrorReply.
type response struct {
	body   []byte
	failed bool
}

type transport interface {
	// roundTrip returns an error without a code if it is worth trying again.
	roundTrip(context.Context, call) (response, error)
	// failOver moves to another server, if there is one, unless that has happened since a time.
	failOver(since time.Time)
	close()
}

const (
	defaultTimeout = 30 * time.Second
	// tryTimeout is how long one try may go unanswered, beyond its wait.
	tryTimeout = 10 * time.Second
	// minWait is the least that a retry's wait shrinks to. Without a wait, a reply would not say whether the goal is reached.
	minWait = time.Millisecond
)

var backoff = retry.Backoff{First: 20 * time.Millisecond, Max: time.Second}

// Connect returns a client once the server has answered.
func Connect(ctx context.Context, config Config) (*Client, error) {
	c := &Client{timeout: cmp.Or(config.Timeout, defaultTimeout)}
	var err error
	if config.HTTPURL != "" {
		c.http = newHTTPTransport(config)
	}
	switch {
	case config.NATSURL != "":
		c.transport, err = dialNATS(config)
	case c.http != nil:
		c.transport, err = c.http, c.http.ping(ctx, "/healthz")
	default:
		err = errors.New("the client needs a NATS URL or an HTTP URL")
	}
	if err != nil {
		return nil, err
	}
	return c, nil
}

// Close ends the client's connections.
func (c *Client) Close() {
	c.transport.close()
	if c.http != nil {
		c.http.close()
	}
}

// Option changes one command.
type Option func(*call)

// WithCommandID sets a command's id, so that it applies once even if the caller
// itself restarts and sends it again.
func WithCommandID(id string) Option { return func(c *call) { c.id = id } }

// Command sends any command. Tenant is empty for a global kind, and reply is the
// kind's reply message. If a wait fails, reply holds the position and the object
// beside the error.
func (c *Client) Command(ctx context.Context, tenant string, kind kinds.Kind, verb subjects.Verb, request, reply proto.Message, options ...Option) error {
	command := call{command: true, tenant: tenant, kind: kind, verb: verb, request: request, id: uuid.NewString()}
	for _, option := range options {
		option(&command)
	}
	return c.do(ctx, command, reply)
}

// Query sends any query. An empty tenant means a global kind, or all tenants.
func (c *Client) Query(ctx context.Context, tenant string, kind kinds.Kind, verb subjects.Verb, request, reply proto.Message) error {
	return c.do(ctx, call{tenant: tenant, kind: kind, verb: verb, request: request}, reply)
}

func (c *Client) do(ctx context.Context, call call, reply proto.Message) error {
	if err := call.check(); err != nil {
		return err
	}
	var wait time.Duration
	if request, ok := call.request.(interface{ GetWait() *durationpb.Duration }); ok {
		wait = max(0, request.GetWait().AsDuration())
	}
	giveUp := time.Now().Add(wait + c.timeout)
	for attempt := 0; ; attempt++ {
		began := time.Now()
		// A retry waits for less, so that the server's answer comes before the call gives up.
		if left := time.Until(giveUp) - min(tryTimeout, c.timeout/2); wait > max(left, minWait) {
			wait = max(left, minWait)
			call.request = withWait(call.request, wait)
		}
		err := c.try(ctx, call, reply, min(wait+tryTimeout, time.Until(giveUp)))
		if coded, ok := errors.AsType[*v1.Error](err); err == nil || ok && coded.GetCode() != v1.Error_UNAVAILABLE {
			return err
		}
		// One quick refusal is what a change of writer looks like, on any server.
		if ctx.Err() == nil && (attempt > 0 || time.Since(began) > backoff.Max) {
			c.transport.failOver(began)
		}
		delay := backoff.Delay(attempt)
		if time.Until(giveUp) < 2*delay {
			return call.unanswered(err)
		}
		if err := waits.Sleep(ctx, delay); err != nil {
			return err
		}
	}
}

func withWait(request proto.Message, wait time.Duration) proto.Message {
	message := proto.Clone(request).ProtoReflect()
	message.Set(message.Descriptor().Fields().ByName("wait"), protoreflect.ValueOfMessage(durationpb.New(wait).ProtoReflect()))
	return message.Interface()
}

func (c *Client) try(ctx context.Context, call call, reply proto.Message, timeout time.Duration) error {
	ctx, cancel := context.WithTimeout(ctx, timeout)
	defer cancel()
	answer, err := c.transport.roundTrip(ctx, call)
	if err != nil {
		return err
	}
	if !answer.failed || call.command {
		if err := proto.Unmarshal(answer.body, reply); err != nil {
			return apierr.New(v1.Error_INTERNAL, "the reply cannot be read: %v", err)
		}
	}
	return answer.failure()
}

// failure is nil unless the reply is an error.
func (r response) failure() error {
	if !r.failed {
		return nil
	}
	var reply v1.ErrorReply
	if proto.Unmarshal(r.body, &reply) != nil || reply.GetError() == nil {
		return apierr.New(v1.Error_INTERNAL, "the server's error reply cannot be read")
	}
	return reply.GetError()
}

// check keeps the caller's text from becoming part of a subject, a path or a header.
func (c call) check() error {
	var faults apierr.Faults
	if c.tenant != "" {
		faults.Check("tenant", names.Check(c.tenant))
	}
	if c.kind != "" {
		faults.Check("kind", names.Check(string(c.kind)))
	}
	faults.Check("verb", names.Check(string(c.verb)))
	faults.Check(subjects.HeaderCommandID, names.CheckCommandID(c.id))
	if request, ok := c.request.(interface{ GetName() string }); ok && !c.command && c.kind != "" {
		faults.Check("name", names.CheckSubdomain(request.GetName()))
	}
	return faults.Err()
}

func (c call) body() ([]byte, error) {
	body, err := proto.Marshal(c.request)
	if err != nil {
		return nil, apierr.New(v1.Error_INVALID_ARGUMENT, "the request cannot be encoded: %v", err)
	}
	return body, nil
}

func (c call) unanswered(cause error) error {
	text := fmt.Sprint("the server did not answer: ", apierr.From(cause).GetMessage())
	if !c.command {
		return apierr.New(v1.Error_UNAVAILABLE, "%s", text)
	}
	return apierr.Because(v1.Error_UNANSWERED, c.id, apierr.New(v1.Error_UNAVAILABLE, "%s; the outcome is unknown, so retry with command id %q", text, c.id))
}

// unreachableError is an UNAVAILABLE that keeps the network's own error for errors.As.
type unreachableError struct{ coded, cause error }

func (e unreachableError) Error() string   { return e.coded.Error() }
func (e unreachableError) Unwrap() []error { return []error{e.coded, e.cause} }

func unreachable(url string, cause error) error {
	return unreachableError{apierr.New(v1.Error_UNAVAILABLE, "cannot reach the server at %s: %v", url, cause), cause}
}
