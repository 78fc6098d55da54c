package agent

import (
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"maps"
	"net/http"
	"os"
	"path/filepath"
	"slices"
	"testing/synctest"
	"time"

	"google.golang.org/protobuf/proto"

	"github.com/roost/roost/proto/apierr"
	"github.com/roost/roost/proto/kinds"
	v1 "github.com/roost/roost/proto/roost/v1"
	"github.com/roost/roost/proto/subjects"
)

// serverState is what the fake server knows. It is guarded by world.mu. An object's name is also its uid.
type serverState struct {
	actors      map[string]*modelActor
	executables map[string]*modelExecutable
	stored      map[string]*storedSnapshot // by name

	// session counts the times that the worker has connected or been cut off. A change is delivered only in the session that made it.
	session   int
	connected bool
	// lastDelivery is when the newest change reaches the agent.
	lastDelivery time.Time
}

type storedSnapshot struct {
	snapshot *v1.Snapshot
	files    map[string][]byte
	// count is that of the requests which it includes.
	count int
}

func newServerState() serverState {
	return serverState{actors: map[string]*modelActor{}, executables: map[string]*modelExecutable{}, stored: map[string]*storedSnapshot{}}
}

func metadataOf(uid string) *v1.Metadata { return &v1.Metadata{Tenant: tenant, Name: uid, Uid: uid} }

// uids lists every actor and executable, deleted or not.
func (w *world) uids() (uids []string) {
	w.locked(func() { uids = slices.AppendSeq(slices.Collect(maps.Keys(w.actors)), maps.Keys(w.executables)) })
	slices.Sort(uids)
	return uids
}

// deliver runs tell, under mu, when a change reaches the agent. Changes arrive late and in order. It needs mu.
func (w *world) deliver(uid string, tell func(*Agent)) {
	if !w.connected {
		return
	}
	at := time.Now().Add(w.latency("deliver " + uid))
	if !at.After(w.lastDelivery) {
		at = w.lastDelivery.Add(time.Microsecond)
	}
	w.lastDelivery = at
	session := w.session
	time.AfterFunc(time.Until(at), func() {
		w.locked(func() {
			if w.session == session {
				tell(w.life.agent)
			}
		})
	})
}

// connect begins a session, in which the agent first gets all of its assignments.
func (w *world) connect() {
	synctest.Wait()
	var assigned Assignments
	w.locked(func() {
		w.logf("the worker joins")
		w.session++
		w.connected = true
		for _, a := range w.actors {
			if !a.deleted && a.GetStatus().Concerns(workerName) {
				a.toldAttempt = a.GetStatus().GetAttempt()
				assigned.Actors = append(assigned.Actors, proto.CloneOf(a.Actor))
			}
		}
		for _, e := range w.executables {
			if !e.deleted {
				assigned.Executables = append(assigned.Executables, proto.CloneOf(e.Executable))
			}
		}
	})
	w.must(w.life.agent.Sync(assigned))
}

// disconnect loses the changes that are on their way. The agent's calls wait until the next connect.
func (w *world) disconnect() {
	w.locked(func() {
		w.session++
		w.connected = false
	})
}

// lapse cuts the worker off until its lease has run out.
func (w *world) lapse() {
	w.disconnect()
	w.locked(func() { w.logf("the lease lapses") })
	w.life.agent.Lapse()
}

// declareLost is what the server does about a worker that has been away for too long.
func (w *world) declareLost() {
	w.locked(func() {
		w.logf("the server takes the worker for lost")
		for _, uid := range slices.Sorted(maps.Keys(w.actors)) {
			w.actors[uid].loseWorker()
		}
		for _, uid := range slices.Sorted(maps.Keys(w.executables)) {
			w.executables[uid].loseWorker()
		}
	})
}

// fakeServer is one agent's connection to the server.
type fakeServer struct {
	w    *world
	life *life
}

var errDisconnected = errors.New("the server cannot be reached")

// call waits through an outage, as the real one does.
func (s fakeServer) call(ctx context.Context, name, uid string, effect func() error) error {
	for {
		err := s.w.call(ctx, s.life, name+" "+uid, func() error {
			if !s.w.connected {
				return errDisconnected
			}
			return effect()
		})
		if !errors.Is(err, errDisconnected) {
			return err
		}
	}
}

var (
	errStale = apierr.New(v1.Error_ABORTED, "the report is stale")
	errLost  = apierr.New(v1.Error_UNAVAILABLE, "the report or its reply was lost")
)

func (s fakeServer) Send(ctx context.Context, _ string, _ kinds.Kind, _ subjects.Verb, request proto.Message) error {
	w := s.w
	var (
		uid    string
		decide func() error
	)
	switch request := request.(type) {
	case *v1.ReportActorRequest:
		uid, decide = request.GetUid(), func() error { return w.actors[request.GetUid()].report(request) }
		w.locked(func() {
			if ctx.Err() == nil && !s.life.over {
				w.actors[uid].checkAttempt(request)
			}
		})
	case *v1.ReportExecutableRequest:
		uid, decide = request.GetUid(), func() error { return w.executables[request.GetUid()].report(request) }
	}
	var reply error
	err := s.call(ctx, "report", uid, func() error {
		if w.fails("report", uid) {
			return errLost
		}
		reply = decide()
		return nil
	})
	if err != nil {
		return err
	}
	// The change that a report causes may reach the agent before the reply does.
	return s.call(ctx, "reply", uid, func() error {
		if w.fails("reply", uid) {
			return errLost
		}
		return reply
	})
}

func (s fakeServer) LaunchSpec(ctx context.Context, _ kinds.Ref, uid string) (*v1.ActorBrief, error) {
	launchSpec := &v1.ActorBrief{}
	err := s.call(ctx, "launch spec", uid, func() error {
		if a := s.w.actors[uid]; !a.deleted {
			launchSpec.Template, launchSpec.Latest = a.template, a.latest().snapshot
			launchSpec.Recoverable = a.GetStatus().GetUnsavedOn() != "" && a.latest().files[memoryFile] != nil
		}
		return nil
	})
	return launchSpec, err
}

func (s fakeServer) Save(ctx context.Context, of *v1.Actor, scope v1.SnapshotSpec_Scope, from string) (spec *v1.SnapshotSpec, _ error) {
	w, uid := s.w, of.GetMetadata().GetUid()
	err := s.call(ctx, "save", uid, func() error {
		a := w.actors[uid]
		name := a.GetStatus().GetPendingSnapshot()
		if name == "" || of.GetStatus().GetAttempt() != a.GetStatus().GetAttempt() {
			return errStale
		}
		if w.fails("save", uid) {
			return errInjected
		}
		stored := &storedSnapshot{files: map[string][]byte{}, count: readCount(from, countFile)}
		if scope == v1.SnapshotSpec_FULL {
			stored.count = readCount(from, memoryFile)
		}
		entries, err := os.ReadDir(from)
		for i := 0; i < len(entries) && err == nil; i++ {
			stored.files[entries[i].Name()], err = os.ReadFile(filepath.Join(from, entries[i].Name()))
		}
		content := &v1.SnapshotContent{Scope: scope, Digest: fmt.Sprintf("sha256:%x", sha256.Sum256(fmt.Append(nil, name, stored.files)))}
		spec = &v1.SnapshotSpec{Area: tenant, ActorUid: uid, TemplateUid: a.template.GetMetadata().GetUid(), Content: content}
		stored.snapshot = &v1.Snapshot{Metadata: metadataOf(name), Spec: proto.CloneOf(spec)}
		w.stored[name] = stored
		return err
	})
	return spec, err
}

func (s fakeServer) Restore(ctx context.Context, snapshot *v1.Snapshot, into string) error {
	uid := snapshot.GetSpec().GetActorUid()
	return s.call(ctx, "restore", uid, func() (err error) {
		if s.w.fails("restore", uid) {
			return context.DeadlineExceeded
		}
		for name, content := range s.w.stored[snapshot.GetMetadata().GetName()].files {
			err = errors.Join(err, os.WriteFile(filepath.Join(into, name), content, 0o600))
		}
		return err
	})
}

func (s fakeServer) Executable(ctx context.Context, ref kinds.Ref) (found *v1.Executable, _ error) {
	err := s.call(ctx, "executable", ref.Name, func() error {
		if e := s.w.executables[ref.Name]; e != nil && !e.deleted {
			found = proto.CloneOf(e.Executable)
		}
		return nil
	})
	return found, err
}

func (s fakeServer) Secrets(ctx context.Context, _ kinds.Ref, uid string) (*v1.Confidences, error) {
	return &v1.Confidences{}, s.call(ctx, "secrets", uid, func() error { return nil })
}

func (s fakeServer) Gone(context.Context, []string) ([]string, error)                { return nil, nil }
func (s fakeServer) KeepLogs(context.Context, kinds.Ref, string, *v1.KeptLogs) error { return nil }
func (s fakeServer) ServeSelf(http.ResponseWriter, *http.Request, kinds.Ref, string) {}
