package agent

import (
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"io/fs"
	"net"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"runtime"
	"strings"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"go.uber.org/zap"

	v1 "github.com/roost/roost/proto/roost/v1"
	"github.com/roost/roost/proto/sys/waits"
	"github.com/roost/roost/workers/runtime/launch"
	"github.com/roost/roost/workers/snapshots"
)

// The tests of this package run a real agent over real directories, between a fake server (fakeserver_test.go) and a fake
// launcher (fakelauncher_test.go). They run under testing/synctest, so minutes pass at once. The fakes check the agent's
// invariants on every call, so each test asserts those too.

const (
	workerName = "w"
	tenant     = "default"
	stopGrace  = 20 * time.Second
	// tick is the unit of the fakes' delays.
	tick = 100 * time.Millisecond
	// settleTime is enough for any transition that no timeout ends.
	settleTime = 15 * time.Second
)

// world is one worker and its server.
type world struct {
	t     *testing.T
	root  string
	began time.Time
	seed  uint64
	// life is the current agent's. Only the test's goroutine changes it, under mu.
	life *life

	mu sync.Mutex
	// faulty makes the fakes delay calls at random, fail some, and lose reports and their replies.
	faulty bool
	// failing has the calls that always fail, such as "save".
	failing    map[string]bool
	justFailed map[string]bool
	draws      map[string]uint64
	trace      []string
	serverState
	// programs has the newest program of each actor and executable, by uid. Programs outlive a crash of the agent.
	programs map[string]*fakeProgram
}

// life is the time from one start of the agent to its end.
type life struct {
	agent *Agent
	dir   string
	// over is set once the agent has crashed or closed. Its calls to the fakes then fail and have no effect.
	over bool
}

var (
	errInjected  = errors.New("an injected failure")
	errAgentGone = errors.New("the agent has been killed")
)

// inWorld runs a test with an agent that has joined the server.
func inWorld(t *testing.T, seed uint64, test func(w *world)) {
	t.Helper()
	// Two collections empty every sync.Pool. A pooled zstd decoder has channels, which no second synctest bubble may use.
	runtime.GC()
	runtime.GC()
	synctest.Test(t, func(t *testing.T) {
		w := &world{
			t: t, root: t.TempDir(), began: time.Now(), seed: seed, serverState: newServerState(),
			failing: map[string]bool{}, justFailed: map[string]bool{}, draws: map[string]uint64{}, programs: map[string]*fakeProgram{},
		}
		defer func() {
			w.closeAgent()
			time.Sleep(settleTime) // lets the fakes' own goroutines end
			if t.Failed() {
				t.Log("what happened:\n" + strings.Join(w.trace, "\n"))
			}
		}()
		w.startAgent()
		test(w)
	})
}

func (w *world) must(err error) {
	w.t.Helper()
	if err != nil {
		w.t.Fatal(err)
	}
}

func (w *world) locked(do func()) {
	w.mu.Lock()
	defer w.mu.Unlock()
	do()
}

// logf adds to the trace that a failed test prints. It needs mu, as do violated, draw and fails.
func (w *world) logf(format string, args ...any) {
	w.trace = append(w.trace, fmt.Sprintf("%7.1fs  ", time.Since(w.began).Seconds())+fmt.Sprintf(format, args...))
}

func (w *world) violated(format string, args ...any) {
	w.logf("VIOLATION: "+format, args...)
	w.t.Errorf(format, args...)
}

// draw returns a number below n that depends only on the seed, the key, the tick and how often the key has been drawn in
// that tick. So neither the order in which goroutines happen to run, nor one extra call, changes what later calls get.
func (w *world) draw(key string, n int) int {
	key = fmt.Sprint(key, " ", int(time.Since(w.began)/tick))
	w.draws[key]++
	sum := sha256.Sum256(fmt.Append(nil, w.seed, " ", key, " ", w.draws[key]))
	return (int(sum[0])<<16 | int(sum[1])<<8 | int(sum[2])) % n
}

// fails reports whether a call for an object is to fail. At random it never fails twice in a row,
// which keeps the agent's back-off, and so its jitter, below a tick.
func (w *world) fails(call, uid string) bool {
	key := "fail " + call + " " + uid
	fails := w.failing[call] || w.faulty && !w.justFailed[key] && w.draw(key, 10) == 0
	w.justFailed[key] = fails
	if fails {
		w.logf("%s: injected failure of %q", uid, call)
	}
	return fails
}

// latency returns how long a call takes. It needs mu. Calls end just after a tick, which absorbs the jitter of
// the agent's retries, and each at an instant of its own, which makes their order follow from the seed.
func (w *world) latency(key string) time.Duration {
	ticks := 1
	if w.faulty {
		ticks += w.draw("ticks "+key, 4)
	}
	offset := time.Duration(w.draw("offset "+key, int(time.Millisecond)))
	return time.Until(time.Now().Truncate(tick).Add(time.Duration(ticks)*tick + offset))
}

// call is a call of the agent to a fake. It takes some time, and then runs effect under mu, unless ctx or the agent has ended.
func (w *world) call(ctx context.Context, l *life, key string, effect func() error) error {
	w.mu.Lock()
	var latency time.Duration
	if !l.over {
		latency = w.latency(key)
	}
	w.mu.Unlock()
	if err := waits.Sleep(ctx, latency); err != nil {
		return err
	}
	w.mu.Lock()
	defer w.mu.Unlock()
	if l.over {
		return errAgentGone
	}
	return effect()
}

// pass lets time go by. It returns between two ticks, when every goroutine waits.
func (w *world) pass(d time.Duration) {
	time.Sleep(time.Until(time.Now().Add(d).Truncate(tick).Add(tick / 2)))
	synctest.Wait()
}

// startAgent starts an agent over the disk that the last one has left.
func (w *world) startAgent() {
	l := &life{dir: filepath.Join(w.root, "worker")}
	if w.life != nil {
		l.dir = w.life.dir
	}
	cache, err := snapshots.OpenCache(filepath.Join(l.dir, "cache"), 1<<20)
	w.must(err)
	bundles, err := snapshots.OpenBundleCache(filepath.Join(l.dir, "bundles"), 1<<20)
	w.must(err)
	config := Config{
		Name: workerName, Dir: l.dir, Server: fakeServer{w, l}, Cache: cache, BundleCache: bundles, Logger: zap.NewNop(),
		Settings: Settings{
			Timeouts:      Timeouts{Start: time.Minute, Drain: 10 * time.Second, Snapshot: 2 * time.Minute},
			Launch:        launch.Settings{StopGrace: stopGrace},
			MaxPaused:     1,
			EvictAfter:    time.Second,
			VolumeClasses: map[string]VolumeClass{"local": {Dir: filepath.Join(l.dir, "volumes")}},
		},
	}
	l.agent = newAgent(config, fakeLauncher{w, l}, listenNowhere)
	w.locked(func() {
		w.logf("the agent starts")
		w.life = l
		for _, a := range w.actors {
			a.excuseUnconfirmedStart()
		}
	})
	w.connect()
}

// closeAgent shuts the agent down in good order.
func (w *world) closeAgent() {
	w.locked(func() { w.logf("the agent closes") })
	w.life.agent.Close()
	w.disconnect()
	w.locked(func() { w.life.over = true })
}

// crashAgent does to the agent what SIGKILL would. Goroutines cannot be killed, so the fakes
// stop answering them, and the disk is moved to where they cannot change it any more.
func (w *world) crashAgent() {
	synctest.Wait()
	w.disconnect()
	old := w.life
	moved, err := os.MkdirTemp(w.root, "")
	w.must(err)
	moved = filepath.Join(moved, "worker")
	w.must(os.Rename(old.dir, moved))
	w.locked(func() {
		w.logf("the agent is killed")
		old.over = true
		w.life = &life{agent: old.agent, dir: moved, over: true}
	})
	old.agent.Close()
}

// reboot kills the agent and every program.
func (w *world) reboot() {
	w.crashAgent()
	w.must(os.Remove(filepath.Join(w.life.dir, "boot")))
	for _, uid := range w.uids() {
		w.killProgram(uid)
	}
}

// request sends a request to a RUNNING actor, as the router would, and reports whether its program has served it.
func (w *world) request(uid string) bool {
	status := w.actorStatus(uid)
	if status.GetState() != v1.Actor_RUNNING {
		return false
	}
	response := httptest.NewRecorder()
	request := httptest.NewRequestWithContext(w.t.Context(), http.MethodPost, "/", nil)
	return w.life.agent.Forward(response, request, uid, status.GetAttempt()) && response.Code == http.StatusOK
}

// leftOf lists what the worker has of an actor or an executable.
func (w *world) leftOf(uid string) (left []string) {
	w.must(fs.WalkDir(os.DirFS(w.life.dir), ".", func(path string, entry fs.DirEntry, err error) error {
		if err == nil && (entry.Name() == uid || strings.HasPrefix(entry.Name(), uid+".")) {
			left = append(left, path)
		}
		return err
	}))
	if w.program(uid).alive {
		left = append(left, "a program")
	}
	return left
}

func (w *world) wantNothingLeft(uid string) {
	w.t.Helper()
	if left := w.leftOf(uid); len(left) > 0 {
		w.t.Errorf("the worker still has this of %s: %v", uid, left)
	}
}

func want[T comparable](w *world, what string, got, wanted T) {
	w.t.Helper()
	if got != wanted {
		w.t.Fatalf("%s is %v, want %v", what, got, wanted)
	}
}

func (w *world) wantText(got, part string) {
	w.t.Helper()
	if !strings.Contains(got, part) {
		w.t.Fatalf("%q lacks %q", got, part)
	}
}

// idleListener accepts nothing. A real one would stop synctest's clock, which waits for network I/O.
type idleListener struct{ closed chan struct{} }

func listenNowhere(context.Context) (net.Listener, error) {
	return idleListener{make(chan struct{})}, nil
}

func (l idleListener) Addr() net.Addr { return &net.TCPAddr{} }

func (l idleListener) Accept() (net.Conn, error) {
	<-l.closed
	return nil, net.ErrClosed
}

func (l idleListener) Close() error {
	close(l.closed)
	return nil
}
