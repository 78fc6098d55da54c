// Package boskos serves the HTTP API of Boskos: its six routes, with its statuses, JSON and
// error texts. It translates them into commands to one tenant's pools, and has no state of its own.
package boskos

import (
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"strings"
	"time"

	"github.com/prometheus/client_golang/prometheus"

	"github.com/roost/roost/commands"
	"github.com/roost/roost/commands/access"
	"github.com/roost/roost/projections"
	"github.com/roost/roost/proto/apierr"
	v1 "github.com/roost/roost/proto/roost/v1"
)

// Config is what the handler works with.
type Config struct {
	Tenant string
	Sender commands.Sender
	Store  *projections.Store
	// BodyTimeout bounds the reading of a body.
	BodyTimeout time.Duration
	Metrics     prometheus.Registerer
}

type handler struct {
	config  Config
	metrics *metrics
}

// NewHandler registers Boskos's metrics, and returns its routes. Guard decides who may reach them.
func NewHandler(config Config) http.Handler {
	// The mux redirects a path such as //acquire, as Boskos's does.
	mux := http.NewServeMux()
	mux.Handle("/", &handler{config: config, metrics: newMetrics(config)})
	return mux
}

func (h *handler) senderFor(c call) commands.Sender {
	return h.config.Sender.For(access.From(c.Context()))
}

// call is one request.
type call struct {
	*http.Request
	query url.Values
	w     http.ResponseWriter
}

// get returns a parameter as text that can be stored.
func (c call) get(name string) string { return strings.ToValidUTF8(c.query.Get(name), "\uFFFD") }

// answer is an HTTP reply. With any status but 200 its body is an error's text.
type answer struct {
	status            int
	body, contentType string
}

const plainText = "text/plain; charset=utf-8"

var done = answer{status: http.StatusOK}

func refusal(status int, format string, args ...any) answer {
	return answer{status: status, body: fmt.Sprintf(format, args...)}
}

type route struct {
	serve func(*handler, call) answer
	// nameInError is what Boskos calls the route when it refuses a method other than POST. It is empty for the one that takes GET.
	nameInError string
}

var routes = map[string]route{
	"/acquire":        {(*handler).acquire, "/acquire"},
	"/acquirebystate": {(*handler).acquireByState, "/acquire"},
	"/release":        {(*handler).release, "/release"},
	"/update":         {(*handler).update, "/update"},
	"/reset":          {(*handler).reset, "/reset"},
	"/metric":         {serve: (*handler).metric},
}

func (h *handler) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	began, a := time.Now(), done
	switch route, known := routes[r.URL.Path]; {
	case !known:
	case route.nameInError == "" && r.Method != http.MethodGet:
		a = refusal(http.StatusMethodNotAllowed, "/metric only accepts GET")
	case route.nameInError != "" && r.Method != http.MethodPost:
		a = refusal(http.StatusMethodNotAllowed, "Method %s, %s only accepts POST.", r.Method, route.nameInError)
	default:
		a = route.serve(h, call{Request: r, query: r.URL.Query(), w: w})
	}
	h.metrics.served(r, a, time.Since(began))
	if a.status != http.StatusOK {
		http.Error(w, a.body, a.status)
	} else if a.body != "" {
		w.Header().Set("Content-Type", a.contentType)
		w.Header().Set("X-Content-Type-Options", "nosniff")
		_, _ = io.WriteString(w, a.body) // the caller has gone
	}
}

// payload is what a reply can hold.
type payload interface {
	Resource | []Resource | counts | map[string]string
}

func success[T payload](value T, contentType, end string) answer {
	text, err := json.Marshal(value)
	if err != nil {
		return refusal(http.StatusInternalServerError, "%v", err)
	}
	return answer{status: http.StatusOK, body: string(text) + end, contentType: contentType}
}

func noneAvailable(prefix, what string) answer {
	return refusal(http.StatusNotFound, "%sno available resource %s, try again later.", prefix, what)
}

// failure answers an error for which Boskos has no text of its own.
func failure(prefix string, err error) answer {
	status := http.StatusInternalServerError
	switch code := apierr.Code(err); code {
	case v1.Error_INVALID_ARGUMENT, v1.Error_PERMISSION_DENIED, v1.Error_UNAUTHENTICATED:
		status = apierr.HTTPStatus(code)
	default:
	}
	return refusal(status, "%s%s", prefix, apierr.From(err).GetMessage())
}
