package fleet

import (
	"cmp"
	"context"
	"net"
	"net/http"
	"net/netip"
	"time"

	"github.com/coder/websocket"
	"go.uber.org/zap"

	"github.com/roost/roost/commands/access"
	"github.com/roost/roost/commands/decide/worker"
	"github.com/roost/roost/projections/views"
	"github.com/roost/roost/proto/apierr"
	"github.com/roost/roost/proto/kinds"
	v1 "github.com/roost/roost/proto/roost/v1"
	"github.com/roost/roost/workers/protocol/ingress"
	"github.com/roost/roost/workers/protocol/link"
)

// join serves a worker's WebSocket to its end.
func (f *Fleet) join(w http.ResponseWriter, r *http.Request) {
	conn, err := websocket.Accept(w, r, nil)
	if err != nil {
		return
	}
	defer func() { _ = conn.CloseNow() }()
	conn.SetReadLimit(link.MaxMessageBytes)
	ctx, end := context.WithCancel(f.serving)
	defer end()
	up := &v1.LinkUp{}
	if link.Receive(ctx, conn, up, link.JoinTimeout) != nil {
		return
	}
	s := newSession(f, r.PathValue("worker"), conn, up.GetHello(), end)
	s.limitTo(access.From(r.Context()))
	defer f.detach(s)
	address := reachableAt(s.hello.GetIngressAddress(), r.RemoteAddr)
	s.entry = &v1.PeerIngresses_Entry{Worker: s.name, Address: address, Key: s.hello.GetIngressKey(), Certificate: s.hello.GetIngressCertificate()}
	if err = f.admit(ctx, s, address); err == nil {
		if f.config.Announce != nil {
			f.config.Announce(s.entry)
		}
		err = s.open(ctx, hostForOthers(address))
	}
	if err != nil {
		f.config.Logger.Warn("a worker could not join", zap.String("worker", s.name), zap.Error(err))
		_ = link.Send(ctx, conn, &v1.LinkDown{Message: &v1.LinkDown_Refusal{Refusal: refusalOf(err)}}, link.JoinTimeout)
		_ = conn.Close(websocket.StatusPolicyViolation, "")
		return
	}
	f.config.Logger.Info("a worker joined", zap.String("worker", s.name), zap.String("ingress", address))
	s.serve(ctx)
}

// refusalOf makes a fault that may pass one after which the worker tries again.
func refusalOf(err error) *v1.Error {
	refusal := apierr.From(err)
	if code := refusal.GetCode(); code == v1.Error_INVALID_ARGUMENT || code == v1.Error_ALREADY_EXISTS || code == v1.Error_FAILED_PRECONDITION {
		return refusal
	}
	return &v1.Error{Code: v1.Error_UNAVAILABLE, Message: refusal.GetMessage()}
}

// reachableAt puts the worker's own address in the place of a wildcard.
func reachableAt(listening, peer string) string {
	host, port, _ := net.SplitHostPort(listening) // then it cannot be reached, and admit says so
	if ip, err := netip.ParseAddr(host); host == "" || err == nil && ip.IsUnspecified() {
		host, _, _ = net.SplitHostPort(peer)
	}
	return net.JoinHostPort(host, port)
}

func hostForOthers(address string) string {
	host, _, _ := net.SplitHostPort(address)
	if ip, _ := netip.ParseAddr(host); ip.IsLoopback() || host == "localhost" {
		return ""
	}
	return host
}

func (f *Fleet) admit(ctx context.Context, s *session, address string) error {
	switch hello := s.hello; {
	case hello.GetProtocol() != link.Protocol:
		return apierr.New(v1.Error_FAILED_PRECONDITION, "the worker speaks protocol %d and the server %d; upgrade the older one", hello.GetProtocol(), link.Protocol)
	case s.name == f.config.Embedded || s.name != hello.GetRegistration().GetMetadata().GetName():
		return apierr.New(v1.Error_INVALID_ARGUMENT, "the name %q is that of the server's own worker; choose another", s.name)
	case hello.GetLogId() != "" && hello.GetLogId() != f.config.Store.Head().LogID:
		return apierr.New(v1.Error_FAILED_PRECONDITION, "the worker's data directory belongs to another server; give it a new one")
	}
	client := ingress.NewClient(address, s.hello.GetIngressKey(), s.hello.GetIngressCertificate())
	trial, cancel := context.WithTimeout(ctx, link.JoinTimeout/2)
	defer cancel()
	_, err := client.IdleActors(trial)
	if err != nil {
		err = apierr.New(v1.Error_UNAVAILABLE, "the server cannot reach the worker at %s; see --listen and --advertise: %v", address, err)
	} else {
		err = f.attach(s, client)
	}
	if err != nil {
		client.Close()
	}
	return err
}

// attach makes the session the worker's one. From then on it is told of events.
func (f *Fleet) attach(s *session, client *ingress.Client) error {
	var (
		known     *v1.Worker
		uncovered error
	)
	err := f.config.Store.Read(func(state views.State) {
		known, uncovered = state.Worker(s.name), worker.CheckTenants(state, s.name, s.hello.GetRegistration().GetSpec())
	})
	// The writer would refuse these too, but only after it had taken the real one's place here.
	if err != nil || uncovered != nil {
		return cmp.Or(err, uncovered)
	}
	if known.GetStatus().GetState().Up() && known.GetSpec().GetDiskId() != s.hello.GetRegistration().GetSpec().GetDiskId() {
		return apierr.New(v1.Error_ALREADY_EXISTS, "%s has another data directory; choose another name, or wait until that one is OFFLINE or LOST", kinds.Worker.Ref("", s.name))
	}
	f.mu.Lock()
	defer f.mu.Unlock()
	m := f.memberNamed(s.name)
	switch same := m.processID == s.hello.GetProcessId(); {
	case m.condemned:
		return apierr.New(v1.Error_UNAVAILABLE, "the worker is just being declared lost")
	case !same && m.session != nil:
		return apierr.New(v1.Error_UNAVAILABLE, "another process is connected as worker %q", s.name)
	case !same:
		m.forget()
		m.processID, m.ingress = s.hello.GetProcessId(), client
	default:
		client.Close() // the requests under way go on through the old one
		if m.session != nil {
			m.session.end()
		}
	}
	m.session, m.heard = s, time.Now()
	return nil
}

func (f *Fleet) detach(s *session) {
	f.mu.Lock()
	defer f.mu.Unlock()
	if m := f.members[s.name]; m != nil && m.session == s {
		m.session = nil
		select {
		case f.hungUp <- struct{}{}:
		default:
		}
	}
}

// hear reports whether a heartbeat may be answered.
func (f *Fleet) hear(s *session) bool {
	f.mu.Lock()
	defer f.mu.Unlock()
	m := f.members[s.name]
	if m == nil || m.session != s {
		return false
	}
	m.heard = time.Now()
	return true
}
