package actor

import (
	"context"
	"crypto/rand"
	"crypto/subtle"
	"fmt"
	"net/http"
	"net/url"
	"strings"
	"sync"
	"time"

	"golang.org/x/sync/semaphore"
	"golang.org/x/time/rate"

	"github.com/roost/roost/commands/api/respond"
	"github.com/roost/roost/proto/apierr"
	"github.com/roost/roost/proto/codec"
	"github.com/roost/roost/proto/kinds"
	v1 "github.com/roost/roost/proto/roost/v1"
	"github.com/roost/roost/workers/protocol/ingress"
	"github.com/roost/roost/workers/runtime/launch"
)

const (
	// maxSelfRequests bounds one program's open requests, and so also the depth of a cycle of calls between actors.
	maxSelfRequests = 128
	// selfRate and selfBurst limit a program's requests per second. Calls to other actors do not count.
	selfRate, selfBurst = 20, 100
	// selfReadTimeout bounds the reading of a request. Of a call to another actor it bounds only the headers.
	selfReadTimeout = 30 * time.Second
	// hangUpTimeout is how long a program gets to read the answer to its own suspend.
	hangUpTimeout = time.Second
)

// selfAPI is the endpoint, at $ROOST_SELF_URL, through which a program reaches the server as its actor. A sandbox
// has it in its own network. A process has it on the worker's loopback, under a secret path that only it is told.
type selfAPI struct {
	runner  *runner
	secret  string
	open    *semaphore.Weighted
	limiter *rate.Limiter
}

func newSelfAPI(r *runner) *selfAPI {
	return &selfAPI{runner: r, secret: rand.Text(), open: semaphore.NewWeighted(maxSelfRequests), limiter: rate.NewLimiter(selfRate, selfBurst)}
}

func (s *selfAPI) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	isCall := strings.HasPrefix(r.URL.EscapedPath(), ingress.CallPath)
	if !isCall {
		_ = http.NewResponseController(w).SetReadDeadline(time.Now().Add(selfReadTimeout)) // a closed connection needs none
	}
	admitted := (isCall || s.limiter.Allow()) && s.open.TryAcquire(1)
	if !admitted {
		w.Header().Set("Retry-After", "1")
		respond.Failure(codec.JSON, apierr.New(v1.Error_RESOURCE_EXHAUSTED,
			"the self API takes %d requests at a time and, calls aside, %d a second; nothing was done", maxSelfRequests, selfRate)).ToHTTP(w)
		return
	}
	defer s.open.Release(1)
	m := s.runner.manager
	m.mu.RLock()
	ref, a := kinds.RefOf(s.runner.assignment), s.runner.activation
	m.mu.RUnlock()
	// A program that is going to sleep is still served: it may be finishing a request, or setting its wake time.
	if a != nil && a.requests.enter() {
		defer a.requests.leaveUnused()
	}
	if strings.Trim(r.URL.Path, "/") == "suspend" {
		w.Header().Set("Connection", "close")
		defer awaitHangUp(w, r)
	}
	m.config.Server.ServeSelf(w, r, ref, s.runner.uid)
}

// awaitHangUp keeps a sandbox from being saved with the answer unread, which a restore would turn into an error.
func awaitHangUp(w http.ResponseWriter, r *http.Request) {
	_ = http.NewResponseController(w).Flush() // fails only if the program has hung up already
	select {
	case <-r.Context().Done():
	case <-time.After(hangUpTimeout):
	}
}

// addTo lets a program reach the endpoint, as a sandbox or as a process.
func (s *selfAPI) addTo(options *launch.Input) error {
	options.SelfAPI = s
	if options.Spec.NeedsSandbox() {
		return nil
	}
	address, err := s.runner.manager.listenForSelfAPI()
	if err != nil {
		return fmt.Errorf("its self API cannot be served: %w", err)
	}
	options.Env = append(options.Env, &v1.EnvVar{Name: launch.SelfURLVariable, Value: "http://" + address + "/" + s.runner.uid + "." + s.secret})
	return nil
}

// selfListener is the one listener that all of a worker's processes share for the self API.
type selfListener struct {
	mu      sync.Mutex
	address string
}

// listenForSelfAPI listens from its first call until the agent has closed.
func (m *Manager) listenForSelfAPI() (address string, _ error) {
	l := &m.selfListener
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.address != "" {
		return l.address, nil
	}
	listener, err := m.config.Listen(m.node.Graceful)
	if err != nil {
		return "", err
	}
	server := &http.Server{
		Handler:           http.HandlerFunc(m.routeSelfRequest),
		ReadHeaderTimeout: selfReadTimeout,
		IdleTimeout:       time.Minute,
		MaxHeaderBytes:    64 << 10,
	}
	context.AfterFunc(m.node.Graceful, func() { _ = server.Close() })
	go func() { _ = server.Serve(listener) }() // it ends only when it is closed
	l.address = listener.Addr().String()
	return l.address, nil
}

// routeSelfRequest passes a request for /UID.SECRET/PATH to that actor's endpoint, as one for /PATH.
func (m *Manager) routeSelfRequest(w http.ResponseWriter, r *http.Request) {
	key, rest, _ := strings.Cut(strings.TrimPrefix(r.URL.EscapedPath(), "/"), "/")
	uid, secret, _ := strings.Cut(key, ".")
	m.mu.RLock()
	owner := m.runners[uid]
	m.mu.RUnlock()
	target, err := url.ParseRequestURI("/" + rest)
	if err != nil || owner == nil || subtle.ConstantTimeCompare([]byte(secret), []byte(owner.selfAPI.secret)) != 1 {
		respond.Failure(codec.JSON, apierr.New(v1.Error_UNAUTHENTICATED,
			"this is no program's self API; add to $%s as this start has it", launch.SelfURLVariable)).ToHTTP(w)
		return
	}
	target.RawQuery = r.URL.RawQuery
	r = r.WithContext(r.Context()) // a copy, since a handler must not change its request
	r.URL = target
	owner.selfAPI.ServeHTTP(w, r)
}
