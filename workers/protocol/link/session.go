package link

import (
	"context"
	"errors"
	"net/http"
	"sync"
	"sync/atomic"
	"time"

	"github.com/coder/websocket"
	"go.uber.org/zap"
	"google.golang.org/protobuf/proto"

	"github.com/roost/roost/proto/apierr"
	v1 "github.com/roost/roost/proto/roost/v1"
	"github.com/roost/roost/proto/sys/waits"
	"github.com/roost/roost/workers/agent"
)

// heartbeatsPerLease leaves room for several to be lost.
const heartbeatsPerLease = 6

const electionPatience = 5 * time.Second

// Config is what a link works with.
type Config struct {
	Server *Server
	Agent  *agent.Agent
	Hello  *v1.LinkHello
	// Joined is called at each join, before the agent hears of it.
	Joined func(*v1.LinkWelcome) error
	// Successor waits for an earlier worker of its name to be lost, where another would give up.
	Successor bool
	Logger    *zap.Logger
}

// Link keeps a worker joined, and freezes its actors whenever its lease has run out.
type Link struct {
	config Config
	// These close as a shutdown goes on: leaving and left by the worker, drained by the server.
	leaving, drained, left chan struct{}
	noteDrained            func()
	// triedSinceLeaving is set when a session that began after leaving has ended.
	triedSinceLeaving atomic.Bool
	// dialTimeout shrinks with the lease, so that a server which hangs leaves time for another.
	dialTimeout time.Duration

	// mu orders a lapse and a join, each with what it does to the agent.
	mu     sync.Mutex
	expiry time.Time
	lapse  *time.Timer
	lapsed bool
	hangUp context.CancelFunc
	isUp   bool
}

// New returns a link that has yet to run.
func New(config Config) *Link {
	l := &Link{config: config, leaving: make(chan struct{}), drained: make(chan struct{}), left: make(chan struct{}), hangUp: func() {}, dialTimeout: JoinTimeout}
	l.noteDrained = sync.OnceFunc(func() { close(l.drained) })
	l.lapse = time.AfterFunc(time.Hour, l.checkLease)
	l.lapse.Stop()
	return l
}

// Run joins again and again, until ctx ends, the worker has left, or the server refuses it.
func (l *Link) Run(ctx context.Context) error {
	defer l.lapse.Stop()
	told := ""
	for delay := firstDelay; ; delay = min(2*delay, lastDelay) {
		leaving := l.leaving
		if waits.IsClosed(leaving) {
			leaving = nil
		}
		joined, err := l.session(ctx)
		l.triedSinceLeaving.Store(leaving == nil)
		if ctx.Err() != nil || errors.Is(err, errLeft) {
			return nil
		}
		if refusal, ok := errors.AsType[*v1.Error](err); ok && !l.outwaits(refusal.GetCode()) {
			return err
		}
		l.config.Server.servers.moveOn()
		if joined {
			delay, told = firstDelay, ""
		}
		if err.Error() != told {
			told = err.Error()
			l.config.Logger.Warn("not connected to the server; trying again", zap.Error(err))
		}
		select {
		case <-ctx.Done():
			return nil
		case <-leaving: // the server may be back, and Drain waits to know
		case <-time.After(delay):
		}
	}
}

func (l *Link) outwaits(code v1.Error_Code) bool {
	return code == v1.Error_UNAVAILABLE || code == v1.Error_ALREADY_EXISTS && l.config.Successor
}

var errLeft = errors.New("the worker has left")

// Drain has the server suspend the worker's actors, and returns once it has. A server that is away
// gets one more try, and a cluster as long as an election may take.
func (l *Link) Drain(ctx context.Context) error {
	close(l.leaving)
	clustered := l.config.Successor || len(l.config.Server.servers.bases) > 1
	outwaitsElection := clustered && l.config.Agent.HasPrograms()
	giveUp := time.Now().Add(electionPatience)
	for tick := time.Tick(firstDelay); ; {
		l.mu.Lock()
		isUp := l.isUp
		l.mu.Unlock()
		if isUp && l.config.Agent.HasPrograms() {
			outwaitsElection, giveUp = true, time.Now().Add(electionPatience)
		} else if !isUp && (time.Now().After(giveUp) || !outwaitsElection && l.triedSinceLeaving.Load()) {
			return errors.New("the server cannot be reached, so the actors' data stays on the worker")
		}
		select {
		case <-l.drained:
			return nil
		case <-ctx.Done():
			return errors.New("not all actors were suspended in time; their data stays on the worker")
		case <-tick:
		}
	}
}

// Leave makes Run tell the server that the worker is gone, and end.
func (l *Link) Leave() { close(l.left) }

func (l *Link) session(ctx context.Context) (joined bool, err error) {
	ctx, hangUp := context.WithCancel(ctx)
	defer hangUp()
	conn, err := l.dial(ctx)
	if err != nil {
		return false, err
	}
	defer func() { _ = conn.CloseNow() }()
	lease, err := l.join(ctx, conn, hangUp)
	if err != nil {
		return false, err
	}
	defer func() {
		l.mu.Lock()
		defer l.mu.Unlock()
		l.isUp = false
	}()
	l.dialTimeout = min(JoinTimeout, max(lease/heartbeatsPerLease, lastDelay))
	var sent sync.Map // when each heartbeat went, by its number
	go func() {
		if l.speak(ctx, conn, lease, &sent) != nil {
			hangUp()
		}
	}()
	for {
		down := &v1.LinkDown{}
		if err := Receive(ctx, conn, down, lease/2); websocket.CloseStatus(err) == websocket.StatusNormalClosure && waits.IsClosed(l.left) {
			return true, errLeft
		} else if err != nil {
			return true, err
		}
		switch m := down.GetMessage().(type) {
		case *v1.LinkDown_Actor:
			l.config.Agent.Assign(m.Actor, down.GetTraceparent())
		case *v1.LinkDown_Executable:
			l.config.Agent.AssignRun(m.Executable)
		case *v1.LinkDown_TenantDeleted:
			l.config.Agent.TenantDeleted()
		case *v1.LinkDown_SnapshotExpired:
			l.config.Agent.SnapshotExpired(m.SnapshotExpired)
		case *v1.LinkDown_Drained:
			l.noteDrained()
		case *v1.LinkDown_Heartbeat:
			at, _ := sent.LoadAndDelete(m.Heartbeat)
			if at, ok := at.(time.Time); ok {
				l.renew(at.Add(lease))
			}
		}
	}
}

func (l *Link) dial(ctx context.Context) (*websocket.Conn, error) {
	ctx, cancel := context.WithTimeout(ctx, l.dialTimeout)
	defer cancel()
	s := l.config.Server
	base, ctx, done := s.servers.pick(ctx)
	defer done()
	//nolint:bodyclose // Dial does
	conn, response, err := websocket.Dial(ctx, base, &websocket.DialOptions{HTTPClient: s.client, HTTPHeader: http.Header{"Authorization": {"Bearer " + s.token}}})
	if err != nil && response != nil && response.Body != nil {
		return nil, failureOf(response)
	}
	if err != nil {
		return nil, unavailable(err)
	}
	conn.SetReadLimit(MaxMessageBytes)
	return conn, nil
}

func (l *Link) join(ctx context.Context, conn *websocket.Conn, hangUp context.CancelFunc) (lease time.Duration, err error) {
	hello, asked := proto.CloneOf(l.config.Hello), time.Now()
	hello.Registration.Leaving = waits.IsClosed(l.leaving)
	err = Send(ctx, conn, &v1.LinkUp{Message: &v1.LinkUp_Hello{Hello: hello}}, JoinTimeout)
	var standing agent.Standing
	for err == nil {
		down := &v1.LinkDown{}
		err = Receive(ctx, conn, down, JoinTimeout)
		switch m := down.GetMessage().(type) {
		case *v1.LinkDown_Refusal:
			return 0, m.Refusal
		case *v1.LinkDown_Actor:
			standing.Actors = append(standing.Actors, m.Actor)
		case *v1.LinkDown_Executable:
			standing.Executables = append(standing.Executables, m.Executable)
		case *v1.LinkDown_Welcome:
			standing.Host, lease = m.Welcome.GetHost(), m.Welcome.GetLease().AsDuration()
			return lease, l.begin(m.Welcome, standing, asked.Add(lease), hangUp)
		}
	}
	return 0, err
}

func (l *Link) begin(welcome *v1.LinkWelcome, standing agent.Standing, expiry time.Time, hangUp context.CancelFunc) error {
	l.mu.Lock()
	defer l.mu.Unlock()
	if time.Now().After(expiry) {
		return errors.New("the join took longer than a lease")
	}
	l.config.Hello.LogId = welcome.GetLogId()
	if err := errors.Join(l.config.Joined(welcome), l.config.Agent.Sync(standing)); err != nil {
		return apierr.New(v1.Error_INTERNAL, "the worker's data directory cannot be used: %v", err)
	}
	l.expiry, l.lapsed, l.hangUp, l.isUp = expiry, false, hangUp, true
	l.lapse.Reset(time.Until(expiry))
	return nil
}

// speak returns nil once it has said its last word.
func (l *Link) speak(ctx context.Context, conn *websocket.Conn, lease time.Duration, sent *sync.Map) error {
	beat := time.NewTicker(lease / heartbeatsPerLease)
	defer beat.Stop()
	for number, leaving := uint64(1), l.leaving; ; number++ {
		up := &v1.LinkUp{}
		select {
		case <-ctx.Done():
			return ctx.Err()
		case <-l.left:
			return Send(ctx, conn, &v1.LinkUp{Message: &v1.LinkUp_Left{Left: true}}, lease)
		case <-leaving:
			up.Message, leaving = &v1.LinkUp_Leaving{Leaving: true}, nil
		case <-beat.C:
			up.Message = &v1.LinkUp_Heartbeat{Heartbeat: number}
			sent.Store(number, time.Now())
		}
		if err := Send(ctx, conn, up, lease); err != nil {
			return err
		}
	}
}

// renew cannot end a lapse. Only a new join can, since that says which attempts still stand.
func (l *Link) renew(expiry time.Time) {
	l.mu.Lock()
	defer l.mu.Unlock()
	if !l.lapsed && time.Now().Before(l.expiry) {
		l.expiry = expiry
		l.lapse.Reset(time.Until(expiry))
	}
}

func (l *Link) checkLease() {
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.lapsed || time.Now().Before(l.expiry) {
		return
	}
	l.lapsed = true
	l.config.Agent.Lapse()
	l.config.Logger.Warn("the lease has run out, so the actors are frozen until the server answers")
	l.hangUp()
}
