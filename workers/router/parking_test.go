package router

import (
	"context"
	"flag"
	"fmt"
	"hash/crc32"
	"math/rand/v2"
	"net/http"
	"net/http/httptest"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"go.uber.org/zap"
	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/types/known/timestamppb"

	"github.com/roost/roost/commands/access"
	"github.com/roost/roost/projections"
	"github.com/roost/roost/projections/views"
	"github.com/roost/roost/proto/apierr"
	"github.com/roost/roost/proto/kinds"
	v1 "github.com/roost/roost/proto/roost/v1"
	"github.com/roost/roost/proto/subjects"
	"github.com/roost/roost/proto/sys/waits"
	"github.com/roost/roost/workers/protocol/ingress"
)

var testSettings = Settings{Domain: "localhost", SlotWait: 5 * time.Second, WakeTimeout: 30 * time.Second, MaxParked: 64}

// world is a real router around one fake actor. It plays the views, the writer and the actor's worker, on the clock of a synctest bubble.
type world struct {
	// Rows and Ingress are nil. What the router calls of them is implemented below.
	views.Rows
	ingress.Ingress
	t        *testing.T
	router   *Router
	shutDown context.CancelFunc
	// wake decides each wake command. By default the actor runs a second later.
	wake func() error
	// refuses says whether the worker turns a request away.
	refuses func(request string) bool
	wakes   atomic.Int64

	mu        sync.Mutex
	actor     *v1.Actor
	listeners []func(projections.Applied)
	// served counts how often each request has reached the program.
	served map[string]int
}

func inWorld(t *testing.T, test func(*testing.T, *world)) {
	t.Helper()
	synctest.Test(t, func(t *testing.T) {
		w := &world{t: t, served: map[string]int{}, refuses: func(string) bool { return false }}
		w.wake = func() error { return w.startAfter(time.Second) }
		w.setState(v1.Actor_SUSPENDED)
		var ctx context.Context
		ctx, w.shutDown = context.WithCancel(t.Context())
		w.router = New(ctx, Config{
			Settings: testSettings, Store: w, Sender: w, Ingress: func(string) ingress.Ingress { return w },
			Logger: zap.NewNop(), Metrics: prometheus.NewRegistry(),
		})
		test(t, w)
		// A wake outlasts its requests.
		advance(2 * testSettings.WakeTimeout)
		if used := w.router.parking.capacity.Used(); used != 0 {
			t.Errorf("%d requests still count as parked", used)
		}
	})
}

// advance moves the bubble's clock on, and lets all that is due by then happen.
func advance(d time.Duration) {
	<-time.After(d)
	synctest.Wait()
}

func (w *world) Get(ref kinds.Ref) kinds.Object {
	if ref != someActor {
		return nil
	}
	return w.actor
}

func (w *world) Read(read func(views.State)) error {
	w.mu.Lock()
	defer w.mu.Unlock()
	read(views.State{Rows: w})
	return nil
}

func (w *world) Listen(listener func(projections.Applied)) (stop func()) {
	w.mu.Lock()
	defer w.mu.Unlock()
	w.listeners = append(w.listeners, listener)
	return func() {}
}

func (*world) Now() time.Time                { return time.Now() }
func (*world) Shared() bool                  { return false }
func (*world) Current(context.Context) error { return nil }

func (w *world) setState(state v1.Actor_State) { w.setStatus(&v1.ActorStatus{State: state}) }

// setStatus logs an event, which begins a new attempt.
func (w *world) setStatus(status *v1.ActorStatus) {
	w.mu.Lock()
	version := w.actor.GetMetadata().GetVersion() + 1
	status.Attempt = w.actor.GetStatus().GetAttempt() + 1
	w.actor = &v1.Actor{Metadata: &v1.Metadata{Tenant: someActor.Tenant, Name: someActor.Name, Uid: "uid", Version: version}, Status: status}
	listeners := w.listeners
	w.mu.Unlock()
	for _, listener := range listeners {
		listener(projections.Applied{Ref: someActor})
	}
}

func (w *world) state() (state v1.Actor_State) {
	_ = w.Read(func(views.State) { state = w.actor.GetStatus().GetState() })
	return state
}

func (w *world) startAfter(delay time.Duration) error {
	w.setState(v1.Actor_RESUMING)
	<-time.After(delay)
	w.setState(v1.Actor_RUNNING)
	return nil
}

func (w *world) Send(context.Context, string, kinds.Kind, subjects.Verb, proto.Message) error {
	w.wakes.Add(1)
	return w.wake()
}

func (w *world) Forward(_ http.ResponseWriter, r *http.Request, _ string, attempt uint64) bool {
	w.mu.Lock()
	defer w.mu.Unlock()
	if status := w.actor.GetStatus(); status.GetState() != v1.Actor_RUNNING || status.GetAttempt() != attempt || w.refuses(r.URL.Path) {
		return false
	}
	w.served[r.URL.Path]++
	return true
}

// answer is what a request got, and how long after it was sent.
type answer struct {
	status int
	took   time.Duration
}

// request sends one, and checks that it has reached the program once if it succeeded, and otherwise never.
func (w *world) request(ctx context.Context, id int) <-chan answer {
	answered, path := make(chan answer, 1), fmt.Sprint("/", id)
	go func() {
		r := httptest.NewRequestWithContext(access.With(ctx, access.Admin()), http.MethodGet, "http://a.acme.localhost"+path, nil)
		reply, began := httptest.NewRecorder(), time.Now()
		w.router.ServeHTTP(reply, r)
		w.mu.Lock()
		defer w.mu.Unlock()
		if served := w.served[path]; served > 1 || (served == 1) != (reply.Code == http.StatusOK) {
			w.t.Errorf("request %d got %d, and reached the program %d times", id, reply.Code, served)
		}
		answered <- answer{reply.Code, time.Since(began)}
	}()
	return answered
}

func (w *world) want(answered <-chan answer, status int, took time.Duration) {
	w.t.Helper()
	if got := <-answered; got != (answer{status, took}) {
		w.t.Errorf("got %d after %s, want %d after %s", got.status, got.took, status, took)
	}
}

func (w *world) wantWakes(want int64) {
	w.t.Helper()
	if got := w.wakes.Load(); got != want {
		w.t.Errorf("%d wakes were sent, want %d", got, want)
	}
}

func TestParkedRequestsShareOneWakeAndThoseBeyondTheBoundAreRefused(t *testing.T) {
	inWorld(t, func(t *testing.T, w *world) {
		var parked []<-chan answer
		for id := range testSettings.MaxParked {
			parked = append(parked, w.request(t.Context(), id))
		}
		synctest.Wait()
		admitted := w.router.parking.capacity.Used()
		w.want(w.request(t.Context(), -1), http.StatusServiceUnavailable, 0)
		served := 0
		for _, answered := range parked {
			if <-answered == (answer{http.StatusOK, time.Second}) {
				served++
			}
		}
		// One tenant gets only its share of the bound.
		if served != admitted || served < testSettings.MaxParked/2 {
			t.Errorf("%d requests were parked, and %d served", admitted, served)
		}
		w.want(w.request(t.Context(), -2), http.StatusOK, 0)
		w.wantWakes(1)
	})
}

func TestTheCallerThatBeganAWakeCanHangUp(t *testing.T) {
	inWorld(t, func(t *testing.T, w *world) {
		ctx, hangUp := context.WithCancel(t.Context())
		first := w.request(ctx, 1)
		synctest.Wait()
		second := w.request(t.Context(), 2)
		hangUp()
		w.want(first, apierr.HTTPStatus(v1.Error_CANCELLED), 0)
		w.want(second, http.StatusOK, time.Second)
		w.wantWakes(1)
	})
}

func TestARequestWaitsForASuspendToEndBeforeItWakes(t *testing.T) {
	inWorld(t, func(t *testing.T, w *world) {
		w.setState(v1.Actor_SUSPENDING)
		answered := w.request(t.Context(), 1)
		advance(10 * time.Second)
		w.wantWakes(0)
		w.setState(v1.Actor_SUSPENDED)
		w.want(answered, http.StatusOK, 11*time.Second)
	})
}

func TestARequestWaitsOutOnlyAShortCrashBackoff(t *testing.T) {
	inWorld(t, func(t *testing.T, w *world) {
		crash := func(backoff time.Duration) {
			w.setStatus(&v1.ActorStatus{State: v1.Actor_CRASHED, RetryTime: timestamppb.New(time.Now().Add(backoff))})
		}
		crash(testSettings.SlotWait + time.Second)
		w.want(w.request(t.Context(), 1), http.StatusServiceUnavailable, 0)
		w.wantWakes(0)
		crash(testSettings.SlotWait)
		w.want(w.request(t.Context(), 2), http.StatusOK, testSettings.SlotWait+time.Second)
	})
}

func TestWhatARequestGetsIfTheWakeFails(t *testing.T) {
	for code, want := range map[v1.Error_Code]answer{
		v1.Error_RESOURCE_EXHAUSTED:  {http.StatusServiceUnavailable, time.Second},
		v1.Error_FAILED_PRECONDITION: {http.StatusServiceUnavailable, time.Second},
		v1.Error_DATA_LOSS:           {http.StatusInternalServerError, time.Second},
		// These are tried again until the request's time is up.
		v1.Error_UNAVAILABLE:       {http.StatusGatewayTimeout, testSettings.WakeTimeout},
		v1.Error_ABORTED:           {http.StatusGatewayTimeout, testSettings.WakeTimeout},
		v1.Error_DEADLINE_EXCEEDED: {http.StatusGatewayTimeout, testSettings.WakeTimeout},
	} {
		t.Run(code.String(), func(t *testing.T) {
			inWorld(t, func(t *testing.T, w *world) {
				w.wake = func() error {
					<-time.After(time.Second)
					return apierr.New(code, "the wake failed")
				}
				w.want(w.request(t.Context(), 1), want.status, want.took)
			})
		})
	}
}

func TestARequestThatTheWorkerRefusesIsTriedAgainWithoutAWake(t *testing.T) {
	inWorld(t, func(t *testing.T, w *world) {
		ready := time.Now().Add(10 * retryDelay)
		w.refuses = func(string) bool { return time.Now().Before(ready) }
		w.setState(v1.Actor_RUNNING)
		w.want(w.request(t.Context(), 1), http.StatusOK, 10*retryDelay)
		w.wantWakes(0)
	})
}

func TestAParkedRequestEndsWithItsActorOrItsServer(t *testing.T) {
	inWorld(t, func(t *testing.T, w *world) {
		w.setState(v1.Actor_SUSPENDING)
		answered := w.request(t.Context(), 1)
		advance(time.Second)
		w.setState(v1.Actor_DELETING)
		w.want(answered, http.StatusNotFound, time.Second)

		w.setState(v1.Actor_SUSPENDING)
		answered = w.request(t.Context(), 2)
		advance(time.Second)
		w.shutDown()
		w.want(answered, http.StatusServiceUnavailable, time.Second)
	})
}

func TestAChangeJustBeforeARequestIsParkedIsNotMissed(t *testing.T) {
	inWorld(t, func(t *testing.T, w *world) {
		seen := w.actor
		w.setState(v1.Actor_RUNNING)
		if !waits.IsClosed(w.router.NextChange(seen)) || waits.IsClosed(w.router.NextChange(w.actor)) {
			t.Error("NextChange must close at once for a stale actor, and only for that")
		}
	})
}

var seeds = flag.Uint64("seeds", 100, "how many seeds the random test tries; repeat one with -run /seed=N$")

// Wakes are slow or get lost, the worker turns requests away, and the actor is suspended again and again.
func TestEachRequestIsServedOnceAmidSuspendsAndLostWakes(t *testing.T) {
	for seed := range *seeds {
		t.Run(fmt.Sprint("seed=", seed), func(t *testing.T) {
			inWorld(t, func(t *testing.T, w *world) {
				w.misbehave(seed)
				random := rand.New(rand.NewPCG(seed, 0))
				var all []<-chan answer
				for id := range 100 {
					advance(upTo(time.Second, random))
					all = append(all, w.request(t.Context(), id))
					if random.IntN(4) == 0 {
						w.suspendIfRunning(upTo(time.Second, random))
					}
				}
				for id, answered := range all {
					if got := <-answered; got.status != http.StatusOK {
						t.Errorf("request %d got %d after %s", id, got.status, got.took)
					}
				}
			})
		})
	}
}

func upTo(limit time.Duration, random *rand.Rand) time.Duration {
	return 1 + time.Duration(random.Int64N(int64(limit)))
}

// misbehave gives the wakes, and each request, a random source of their own, so that the order of goroutines does not change what they draw.
func (w *world) misbehave(seed uint64) {
	var waking atomic.Bool
	forWakes := rand.New(rand.NewPCG(seed, 1))
	w.wake = func() error {
		if !waking.CompareAndSwap(false, true) {
			w.t.Error("two wakes of one actor are under way")
			return nil
		}
		defer waking.Store(false)
		if forWakes.IntN(3) == 0 {
			return apierr.New(v1.Error_UNAVAILABLE, "the command was lost")
		}
		return w.startAfter(upTo(time.Second, forWakes))
	}
	forRequests := map[string]*rand.Rand{}
	w.refuses = func(request string) bool {
		if forRequests[request] == nil {
			forRequests[request] = rand.New(rand.NewPCG(seed, uint64(crc32.ChecksumIEEE([]byte(request)))))
		}
		return forRequests[request].IntN(4) == 0
	}
}

func (w *world) suspendIfRunning(takes time.Duration) {
	synctest.Wait()
	if w.state() == v1.Actor_RUNNING {
		w.setState(v1.Actor_SUSPENDING)
		time.AfterFunc(takes, func() { w.setState(v1.Actor_SUSPENDED) })
	}
}
