package agent

import (
	"bufio"
	"context"
	"errors"
	"fmt"
	"net"
	"net/http"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"syscall"
	"time"

	"go.uber.org/zap"

	v1 "github.com/roost/roost/proto/roost/v1"
	"github.com/roost/roost/proto/sys/waits"
	"github.com/roost/roost/workers/agent/node"
	"github.com/roost/roost/workers/runtime/launch"
	"github.com/roost/roost/workers/runtime/logs"
	"github.com/roost/roost/workers/runtime/process"
)

// A fake program counts the requests that it has served, in its memory and in a file of its data directory.
const (
	countFile  = "count"
	memoryFile = "memory"
	// launchRecord is in the folder of a program that was launched, as with the real launcher.
	launchRecord = "launched"
)

// Commands of fake programs. Any other listens, and exits soon after SIGTERM.
const (
	neverListens   = "never-listens"
	ignoresSIGTERM = "ignores-sigterm"
	// needsPeer cannot be prepared until the executable "peer" is RUNNING.
	needsPeer = "needs-peer"
)

// fakeProgram is a process or a sandbox on the worker. It is guarded by world.mu.
type fakeProgram struct {
	uid, command        string
	sandboxed, restored bool
	listens, exited     chan struct{}
	exit                process.Exit

	alive, frozen, gotSIGTERM bool
	// checkpointed is set once its memory is in a checkpoint after which it must not run.
	checkpointed bool
	memory       int
	// mustSave is set while it has something in its memory that a kill would lose, and that nobody has given up.
	mustSave bool
}

func (p *fakeProgram) end(signal syscall.Signal) {
	if p.alive {
		p.alive, p.exit = false, process.Exit{Time: time.Now(), Code: new(int32(-1)), Signal: signal}
		close(p.exited)
	}
}

// program returns a copy of an object's newest program, which is the zero value if it has had none.
func (w *world) program(uid string) (copied fakeProgram) {
	w.locked(func() {
		if p := w.programs[uid]; p != nil {
			copied = *p
		}
	})
	return copied
}

// killProgram ends a program behind the agent's back.
func (w *world) killProgram(uid string) {
	w.locked(func() {
		if p := w.programs[uid]; p != nil && p.alive {
			w.logf("%s: the program dies", uid)
			p.end(syscall.SIGKILL)
			if a := w.actors[uid]; a != nil {
				a.mayLoseMemory = true
			}
		}
	})
}

func (w *world) dataDir(uid string) string { return filepath.Join(w.life.dir, "actors", uid, "data") }

// readCount takes a missing file for 0.
func readCount(dir, name string) int {
	text, _ := os.ReadFile(filepath.Join(dir, name))
	count, _ := strconv.Atoi(string(text))
	return count
}

func writeCount(dir, name string, count int) error {
	return os.WriteFile(filepath.Join(dir, name), []byte(strconv.Itoa(count)), 0o600)
}

type fakeLauncher struct {
	w    *world
	life *life
}

func (l fakeLauncher) Logs(folder string) *logs.Set                   { return logs.Open(folder, 1<<20, zap.NewNop()) }
func (l fakeLauncher) FetchImage(context.Context, launch.Input) error { return nil }
func (l fakeLauncher) ImageTenants() []string                         { return nil }
func (l fakeLauncher) DropImages([]string)                            {}
func (l fakeLauncher) Platform() (*v1.SandboxPlatform, error)         { return &v1.SandboxPlatform{}, nil }
func (l fakeLauncher) WarmSandboxes() int                             { return 0 }
func (l fakeLauncher) Close()                                         {}

func (l fakeLauncher) newRun(options launch.Input) *fakeRun {
	return &fakeRun{w: l.w, life: l.life, options: options, uid: filepath.Base(options.Folder)}
}

func (l fakeLauncher) Prepare(options launch.Input) (node.Run, error) {
	if options.Spec.GetExecutablePath() == needsPeer {
		peer, err := options.Peer("peer")
		if err != nil {
			return nil, err
		}
		if peer.GetStatus().GetState() != v1.Executable_RUNNING {
			return nil, &launch.NotYet{Message: "waiting for peer"}
		}
	}
	return l.newRun(options), nil
}

func (l fakeLauncher) Adopt(options launch.Input) (node.Run, error) {
	run := l.newRun(options)
	err := run.call(context.Background(), "adopt", func() error {
		if _, err := os.Stat(filepath.Join(options.Folder, launchRecord)); err != nil {
			return launch.ErrNoRecord
		}
		run.p = l.w.programs[run.uid]
		return nil
	})
	if err != nil {
		return nil, err
	}
	return run, nil
}

func (l fakeLauncher) EndLeftovers(ctx context.Context, options launch.Input, gently bool) error {
	run, err := l.Adopt(options)
	if launch.NothingLeft(err) {
		return nil
	}
	if err == nil {
		_, err = run.End(ctx, gently)
	}
	return err
}

// fakeRun is one agent's handle on a program.
type fakeRun struct {
	// Run is nil. It stands for the methods that only commands, terminals, HTTP probes and a full disk need.
	node.Run
	w       *world
	life    *life
	options launch.Input
	uid     string
	p       *fakeProgram
}

func (r *fakeRun) call(ctx context.Context, name string, effect func() error) error {
	return r.w.call(ctx, r.life, name+" "+r.uid, effect)
}

func (r *fakeRun) Start(ctx context.Context) error {
	w, spec := r.w, r.options.Spec
	err := r.call(ctx, "start", func() error {
		if w.fails("start", r.uid) {
			return errInjected
		}
		w.checkLaunch(r.uid, spec)
		r.p = &fakeProgram{
			uid: r.uid, command: spec.GetExecutablePath(), sandboxed: spec.NeedsSandbox(), restored: r.options.Memory != "",
			alive: true, listens: make(chan struct{}), exited: make(chan struct{}), mustSave: !r.options.Serves,
		}
		if r.p.restored {
			r.p.memory = readCount(r.options.Memory, memoryFile)
		} else if r.options.Serves {
			r.p.memory = readCount(r.options.Home, countFile)
		}
		w.programs[r.uid] = r.p
		w.logf("%s: launched with the count %d, restored=%t", r.uid, r.p.memory, r.p.restored)
		if r.p.command != neverListens {
			time.AfterFunc(w.latency("listen "+r.uid), func() { close(r.p.listens) })
		}
		return errors.Join(os.MkdirAll(r.options.Folder, 0o700), os.WriteFile(filepath.Join(r.options.Folder, launchRecord), nil, 0o600))
	})
	if err != nil {
		return err
	}
	// The agent may be killed after a launch and before it hears of it.
	return r.call(context.Background(), "started", func() error { return nil })
}

// checkLaunch needs mu.
func (w *world) checkLaunch(uid string, spec *v1.ExecutableSpec) {
	earlier := w.programs[uid]
	if earlier != nil && earlier.alive {
		w.violated("%s has two programs at once", uid)
	}
	if e := w.executables[uid]; e != nil {
		if earlier != nil {
			w.violated("%s is launched twice", uid)
		}
		if e.startingSpec == nil || !slices.Equal(spec.GetArgs(), e.startingSpec.GetArgs()) {
			w.violated("%s is launched with %v, but the server has logged STARTING for %v", uid, spec, e.startingSpec)
		}
	}
}

func (r *fakeRun) Stop(ctx context.Context, how process.Stop) (killed bool, err error) {
	w, p := r.w, r.p
	graceful := ctx.Err() == nil && how.Grace > 0
	err = r.call(context.Background(), "stop", func() error {
		if p.alive && graceful {
			w.logf("%s: SIGTERM", r.uid)
			p.gotSIGTERM, p.frozen = true, false
			if p.checkpointed {
				w.violated("%s runs again after its final checkpoint", r.uid)
			}
			if p.command != ignoresSIGTERM {
				time.AfterFunc(w.latency("exit "+r.uid), func() { w.locked(func() { p.end(syscall.SIGTERM) }) })
			}
		}
		return nil
	})
	if err != nil {
		return false, err
	}
	if graceful {
		select {
		case <-p.exited:
		case <-ctx.Done():
		case <-time.After(how.Grace):
		}
	}
	w.mu.Lock()
	defer w.mu.Unlock()
	if r.life.over {
		return false, errAgentGone
	}
	if killed = p.alive; killed {
		w.logf("%s: SIGKILL", r.uid)
		if p.mustSave && !p.gotSIGTERM {
			w.violated("%s is killed without a SIGTERM, and has something to save", r.uid)
		}
		p.end(syscall.SIGKILL)
	}
	return killed, nil
}

func (r *fakeRun) End(ctx context.Context, gently bool) (killed bool, err error) {
	if !gently {
		return r.Stop(ctx, process.Stop{})
	}
	return r.Stop(ctx, process.Stop{Grace: r.Grace()})
}

func (r *fakeRun) setFrozen(frozen bool) {
	r.w.locked(func() {
		if r.life.over || !r.p.alive {
			return
		}
		if !frozen && r.p.checkpointed {
			r.w.violated("%s is thawed after its final checkpoint", r.uid)
		}
		r.p.frozen = frozen
	})
}

func (r *fakeRun) Freeze() error {
	r.setFrozen(true)
	return nil
}

func (r *fakeRun) Thaw()                         { r.setFrozen(false) }
func (r *fakeRun) Reclaim(context.Context) error { return r.Freeze() }

func (r *fakeRun) Checkpoint(ctx context.Context, dir string, finish func() error) error {
	return r.checkpoint(ctx, dir, finish, true)
}

func (r *fakeRun) CheckpointAside(ctx context.Context, dir string, finish func() error) error {
	return r.checkpoint(ctx, dir, finish, false)
}

func (r *fakeRun) checkpoint(ctx context.Context, dir string, finish func() error, final bool) error {
	return r.call(ctx, "checkpoint", func() error {
		if !r.p.alive || r.w.fails("checkpoint", r.uid) {
			return errInjected
		}
		if !r.p.frozen {
			r.w.violated("%s is checkpointed while it runs", r.uid)
		}
		needs := filepath.Join(dir, "needs.json")
		if err := errors.Join(writeCount(dir, memoryFile, r.p.memory), os.WriteFile(needs, []byte("{}"), 0o600), finish()); err != nil {
			return err
		}
		r.w.logf("%s: checkpointed, final=%t", r.uid, final)
		if final {
			r.p.checkpointed, r.p.mustSave = true, false
		}
		return nil
	})
}

// Dial waits until the program listens. If it refused instead, the jitter of the probes would decide when a start ends.
func (r *fakeRun) Dial(ctx context.Context, _, _ string) (net.Conn, error) {
	select {
	case <-r.p.listens:
	case <-r.p.exited:
	case <-ctx.Done():
		return nil, ctx.Err()
	}
	if r.HasExited() {
		return nil, syscall.ECONNREFUSED
	}
	client, server := net.Pipe()
	go func() {
		defer func() { _ = server.Close() }()
		if _, err := http.ReadRequest(bufio.NewReader(server)); err == nil { // a probe sends nothing
			_, _ = fmt.Fprintf(server, "HTTP/1.1 %d -\r\nConnection: close\r\nContent-Length: 0\r\n\r\n", r.serve())
		}
	}()
	return client, nil
}

// serve counts a request, and returns the HTTP status.
func (r *fakeRun) serve() int {
	w, p := r.w, r.p
	w.mu.Lock()
	defer w.mu.Unlock()
	if p.frozen || !p.alive {
		return http.StatusServiceUnavailable
	}
	a := w.actors[r.uid]
	if p.memory != a.count {
		w.violated("%s remembers %d requests, and has served %d", r.uid, p.memory, a.count)
	}
	p.memory++
	p.mustSave = true
	a.count, a.mayLoseMemory = p.memory, false
	w.logf("%s: served request %d", r.uid, a.count)
	if err := writeCount(w.dataDir(r.uid), countFile, p.memory); err != nil {
		w.violated("%s runs without its data directory: %v", r.uid, err)
	}
	return http.StatusOK
}

func (r *fakeRun) Exit() (exit process.Exit) {
	r.w.locked(func() { exit = r.p.exit })
	return exit
}

func (r *fakeRun) Launch() *v1.Launch {
	return &v1.Launch{ExecutionType: r.options.Spec.GetExecutionType()}
}

func (r *fakeRun) Exited() <-chan struct{}            { return r.p.exited }
func (r *fakeRun) HasExited() bool                    { return waits.IsClosed(r.p.exited) }
func (r *fakeRun) Sandboxed() bool                    { return r.p.sandboxed }
func (r *fakeRun) Grace() time.Duration               { return stopGrace }
func (r *fakeRun) MainAddress() (string, error)       { return "program:80", nil }
func (r *fakeRun) Expand(text string) (string, error) { return text, nil }
func (r *fakeRun) Redact(text string) string          { return text }
func (r *fakeRun) Tail(int64) string                  { return "its last line" }
func (r *fakeRun) Restarted() <-chan struct{}         { return nil }
func (r *fakeRun) Severed() string                    { return "" }
func (r *fakeRun) MovedDatabase() string              { return "" }
func (r *fakeRun) MemoryBytes() int64                 { return 0 }
func (r *fakeRun) Strays() int                        { return 0 }
func (r *fakeRun) LostOutput() int64                  { return 0 }
func (r *fakeRun) ForgetEnvironment()                 {}
func (r *fakeRun) Close()                             {}
