package client

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"strings"
	"sync"
	"time"

	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/reflect/protoreflect"

	"github.com/roost/roost/proto/apierr"
	"github.com/roost/roost/proto/codec"
	v1 "github.com/roost/roost/proto/roost/v1"
	"github.com/roost/roost/proto/subjects"
)

const maxReplyBytes = 16 << 20

type httpTransport struct {
	token  string
	client *http.Client
	bases  []string

	mu      sync.Mutex
	current int
	moved   time.Time
}

func newHTTPTransport(config Config) *httpTransport {
	var bases []string
	for base := range strings.SplitSeq(config.HTTPURL, ",") {
		if base = strings.TrimRight(strings.TrimSpace(base), "/"); !strings.Contains(base, "://") {
			base = "http://" + base
		}
		bases = append(bases, base)
	}
	return &httpTransport{bases: bases, token: config.Token, client: &http.Client{
		Transport: &http.Transport{Proxy: http.ProxyFromEnvironment, TLSClientConfig: config.TLS, MaxIdleConnsPerHost: 64, ExpectContinueTimeout: time.Minute},
	}}
}

func (t *httpTransport) close() { t.client.CloseIdleConnections() }

// base is the URL of the server that is in use.
func (t *httpTransport) base() string {
	t.mu.Lock()
	defer t.mu.Unlock()
	return t.bases[t.current]
}

func (t *httpTransport) failOver(since time.Time) {
	t.mu.Lock()
	defer t.mu.Unlock()
	if !t.moved.After(since) {
		t.current, t.moved = (t.current+1)%len(t.bases), time.Now()
	}
}

// live is for a call that is tried once. Of several servers it moves to one that is ready, or else to one that is up.
func (t *httpTransport) live(ctx context.Context) *httpTransport {
	if len(t.bases) > 1 && t.ping(ctx, "/readyz") != nil {
		_ = t.ping(ctx, "/healthz") // the call says so
	}
	return t
}

// ping stays with the first server that passes a probe.
func (t *httpTransport) ping(ctx context.Context, probe string) (err error) {
	for range t.bases {
		began := time.Now()
		trying, cancel := context.WithTimeout(ctx, tryTimeout/time.Duration(len(t.bases)))
		_, err = t.fetch(trying, http.MethodGet, probe, nil, nil)
		if cancel(); err == nil {
			return nil
		}
		t.failOver(began)
	}
	return unreachable(strings.Join(t.bases, " or "), err)
}

func (t *httpTransport) roundTrip(ctx context.Context, call call) (response, error) {
	if !call.command {
		return t.fetch(ctx, http.MethodGet, queryPath(call), nil, nil)
	}
	body, err := call.body()
	if err != nil {
		return response{}, err
	}
	path := fmt.Sprintf("/v1/commands/%s/%s/%s", subjects.TenantWord(call.tenant), call.kind, call.verb)
	return t.fetch(ctx, http.MethodPost, path, body, http.Header{subjects.HeaderCommandID: {call.id}})
}

func queryPath(call call) string {
	path, parameters := "/v1", toParameters(call.request)
	if call.kind == "" {
		parameters.Set("tenant", call.tenant)
		return path + "/" + string(call.verb) + "?" + parameters.Encode()
	}
	if call.tenant != "" {
		path += "/tenants/" + call.tenant
	}
	if path += "/" + call.kind.Plural(); call.verb != subjects.List {
		path += "/" + parameters.Get("name")
		parameters.Del("name")
	}
	if call.verb != subjects.List && call.verb != subjects.Get {
		path += "/" + string(call.verb)
	}
	return path + "?" + parameters.Encode()
}

// toParameters serves the queries' requests, whose fields are all strings, numbers or lists of those.
func toParameters(request proto.Message) url.Values {
	parameters := url.Values{}
	request.ProtoReflect().Range(func(field protoreflect.FieldDescriptor, value protoreflect.Value) bool {
		if !field.IsList() {
			parameters.Set(field.JSONName(), value.String())
			return true
		}
		for i := range value.List().Len() {
			parameters.Add(field.JSONName(), value.List().Get(i).String())
		}
		return true
	})
	return parameters
}

func (t *httpTransport) open(ctx context.Context, method, path string, body []byte, header http.Header) (*http.Response, error) {
	request, err := http.NewRequestWithContext(ctx, method, t.base()+path, bytes.NewReader(body))
	if err != nil {
		return nil, apierr.New(v1.Error_INVALID_ARGUMENT, "%v", err)
	}
	if header != nil {
		request.Header = header
	}
	request.Header.Set(subjects.HeaderContentType, string(codec.Protobuf))
	return t.send(request)
}

func (t *httpTransport) send(request *http.Request) (*http.Response, error) {
	request.Header.Set("Authorization", "Bearer "+t.token)
	request.Header.Set("Accept", string(codec.Protobuf))
	began, base := time.Now(), t.base()
	reply, err := t.client.Do(request)
	if err != nil && !errors.Is(err, context.Canceled) {
		t.failOver(began)
	}
	if err != nil || reply.StatusCode == http.StatusOK || codec.FormatOf(reply.Header.Get(subjects.HeaderContentType)) == codec.Protobuf {
		return reply, err
	}
	// What is refused before it reaches its handler is refused in JSON.
	defer func() { _ = reply.Body.Close() }()
	text, err := io.ReadAll(io.LimitReader(reply.Body, maxReplyBytes))
	if failure := readFailure(text); err == nil && failure != nil {
		return nil, failure
	}
	if bytes.Contains(text, []byte("HTTP request to an HTTPS server")) {
		return nil, apierr.New(v1.Error_UNKNOWN, "%s has TLS, so its URL must start with https://", base)
	}
	if reply.StatusCode < http.StatusInternalServerError {
		return nil, apierr.New(v1.Error_UNKNOWN, "%s answered %s; is it Roost's HTTP address?", base, reply.Status)
	}
	return nil, fmt.Errorf("%s answered %s", base, reply.Status)
}

func (t *httpTransport) fetch(ctx context.Context, method, path string, body []byte, header http.Header) (response, error) {
	reply, err := t.open(ctx, method, path, body, header)
	if err != nil {
		return response{}, err
	}
	defer func() { _ = reply.Body.Close() }()
	body, err = io.ReadAll(io.LimitReader(reply.Body, maxReplyBytes))
	return response{body: body, failed: reply.StatusCode != http.StatusOK}, err
}

// readFailure returns nil unless text is an error reply in JSON.
func readFailure(text []byte) error {
	var failure v1.ErrorReply
	if codec.UnmarshalReply(text, &failure) == nil && failure.GetError() != nil {
		return failure.GetError()
	}
	return nil
}

var errNeedsHTTP = apierr.New(v1.Error_FAILED_PRECONDITION, "this call needs the server's HTTP URL")
