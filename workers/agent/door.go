package agent

import (
	"context"
	"crypto/rand"
	"crypto/subtle"
	"fmt"
	"net"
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
	// maxOpenAtDoor bounds one program's open requests, and so also a circle of calls.
	maxOpenAtDoor = 128
	// A program may make so many requests a second, calls aside, and so many at once after a rest.
	doorRate, doorBurst = 20, 100
	// doorPatience bounds a request that is no call, and the headers of any.
	doorPatience = 30 * time.Second
	// farewell is how long a program gets to read the answer to its suspend.
	farewell = time.Second
)

// door is where an actor's program reaches the server as that actor. A sandbox has it in its
// own network. A process has it on the worker's loopback, under a path that only it is told.
type door struct {
	tender *tender
	secret string
	open   *semaphore.Weighted
	pace   *rate.Limiter
}

func newDoor(t *tender) *door {
	return &door{tender: t, secret: rand.Text(), open: semaphore.NewWeighted(maxOpenAtDoor), pace: rate.NewLimiter(doorRate, doorBurst)}
}

func (d *door) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	isCall := strings.HasPrefix(r.URL.EscapedPath(), ingress.CallPath)
	if !isCall {
		_ = http.NewResponseController(w).SetReadDeadline(time.Now().Add(doorPatience)) // a closed connection needs none
	}
	if !isCall && !d.pace.Allow() || !d.open.TryAcquire(1) {
		w.Header().Set("Retry-After", "1")
		respond.Failure(codec.JSON, apierr.New(v1.Error_RESOURCE_EXHAUSTED,
			"the door takes %d requests at a time and, calls aside, %d a second; nothing was done", maxOpenAtDoor, doorRate)).ToHTTP(w)
		return
	}
	defer d.open.Release(1)
	t := d.tender
	t.agent.mu.RLock()
	ref, v := kinds.RefOf(t.order), t.visit
	t.agent.mu.RUnlock()
	// A program that is going to sleep is still served: it may be finishing a request, or setting its wake time.
	if v != nil && v.gate.enter() {
		defer v.gate.leaveUnused()
	}
	if strings.Trim(r.URL.Path, "/") == "suspend" {
		w.Header().Set("Connection", "close")
		defer awaitHangUp(w, r)
	}
	t.agent.config.Server.ServeSelf(w, r, ref, t.uid)
}

// awaitHangUp keeps a sandbox from being saved with the answer unread, which a restore would turn into an error.
func awaitHangUp(w http.ResponseWriter, r *http.Request) {
	_ = http.NewResponseController(w).Flush() // then the program has gone
	select {
	case <-r.Context().Done():
	case <-time.After(farewell):
	}
}

// addTo gives a program its door, in whichever way it is started.
func (d *door) addTo(order *launch.Order) error {
	if order.Door = d; order.Spec.NeedsSandbox() {
		return nil
	}
	address, err := d.tender.agent.hall.open(d.tender.agent)
	if err != nil {
		return fmt.Errorf("its door cannot be opened: %w", err)
	}
	order.Env = append(order.Env, &v1.EnvVar{Name: launch.DoorVariable, Value: "http://" + address + "/" + d.tender.uid + "." + d.secret})
	return nil
}

// hall is the one listener for the doors of a worker's processes.
type hall struct {
	mu      sync.Mutex
	address string
}

// open listens from the first call until the agent has closed.
func (h *hall) open(a *Agent) (address string, _ error) {
	h.mu.Lock()
	defer h.mu.Unlock()
	if h.address != "" {
		return h.address, nil
	}
	listener, err := new(net.ListenConfig).Listen(a.patient, "tcp4", "127.0.0.1:0")
	if err != nil {
		return "", err
	}
	server := &http.Server{Handler: http.HandlerFunc(a.findDoor), ReadHeaderTimeout: doorPatience, IdleTimeout: time.Minute, MaxHeaderBytes: 64 << 10}
	context.AfterFunc(a.patient, func() { _ = server.Close() })
	go func() { _ = server.Serve(listener) }() // it ends only when it is closed
	h.address = listener.Addr().String()
	return h.address, nil
}

func (a *Agent) findDoor(w http.ResponseWriter, r *http.Request) {
	key, rest, _ := strings.Cut(strings.TrimPrefix(r.URL.EscapedPath(), "/"), "/")
	uid, secret, _ := strings.Cut(key, ".")
	a.mu.RLock()
	t := a.tenders[uid]
	a.mu.RUnlock()
	inside, err := url.ParseRequestURI("/" + rest)
	if err != nil || t == nil || subtle.ConstantTimeCompare([]byte(secret), []byte(t.door.secret)) != 1 {
		respond.Failure(codec.JSON, apierr.New(v1.Error_UNAUTHENTICATED, "this is no program's door; add to $%s as this start has it", launch.DoorVariable)).ToHTTP(w)
		return
	}
	inside.RawQuery = r.URL.RawQuery
	r = r.WithContext(r.Context())
	r.URL = inside
	t.door.ServeHTTP(w, r)
}
