package fleet

import (
	"cmp"
	"context"
	"net"
	"net/netip"
	"time"

	"go.uber.org/zap"
	"google.golang.org/protobuf/types/known/durationpb"

	"github.com/roost/roost/commands/decide/worker"
	"github.com/roost/roost/projections/views"
	"github.com/roost/roost/proto/apierr"
	"github.com/roost/roost/proto/kinds"
	v1 "github.com/roost/roost/proto/roost/v1"
	"github.com/roost/roost/workers/protocol"
)

// applicant is who asks to join, as the request for the connection shows.
type applicant struct {
	name string
	// remoteAddress is where the connection comes from.
	remoteAddress string
	// token is nil for the admin.
	token *v1.Token
	// serves reports whether the token covers a tenant.
	serves func(tenant string) bool
}

// serve runs the session of a worker in another process to its end.
func (f *Fleet) serve(conn protocol.ServerConn, who applicant) {
	defer conn.Close(protocol.Aborted)
	ctx, end := context.WithCancel(f.serving)
	defer end()
	up, err := conn.Receive(ctx, protocol.JoinTimeout)
	if err != nil {
		return
	}
	hello := up.GetHello()
	limitToTenants(hello.GetRegistration(), who.token)
	s := &session{
		name: who.name, registration: hello.GetRegistration(), serves: who.serves, lease: f.config.Lease,
		conn: conn, end: end, views: f.config.Views, sender: f.config.As(who.name), notify: make(chan struct{}, 1),
	}
	defer f.detach(s)
	address := &v1.PeerIngresses_Entry{
		Worker: who.name, Address: reachableAt(hello.GetIngressAddress(), who.remoteAddress),
		Key: hello.GetIngressKey(), Certificate: hello.GetIngressCertificate(),
	}
	if err := f.join(ctx, s, hello, address); err != nil {
		f.config.Logger.Warn("a worker could not join", zap.String("worker", s.name), zap.Error(err))
		s.refuse(ctx, err)
		return
	}
	f.config.Logger.Info("a worker joined", zap.String("worker", s.name), zap.String("ingress", address.GetAddress()))
	s.run(ctx, leased{f})
}

// limitToTenants gives the worker the tenants of its token, whatever it has declared itself.
func limitToTenants(registration *v1.RegisterWorkerRequest, token *v1.Token) {
	if registration == nil {
		return
	}
	registration.Spec = cmp.Or(registration.GetSpec(), &v1.WorkerSpec{})
	registration.Spec.Tenants = token.GetSpec().GetTenants()
	registration.Spec.TenantUids = token.GetStatus().GetTenantUids()
}

// join takes a worker from its hello to the welcome.
func (f *Fleet) join(ctx context.Context, s *session, hello *v1.LinkHello, address *v1.PeerIngresses_Entry) error {
	if err := f.checkHello(s.name, hello); err != nil {
		return err
	}
	if err := f.probe(ctx, address); err != nil {
		return apierr.New(v1.Error_UNAVAILABLE, "the server cannot reach the worker at %s; see --listen and --advertise: %v",
			address.GetAddress(), err)
	}
	if err := f.checkRegistration(s.name, s.registration.GetSpec()); err != nil {
		return err
	}
	if err := f.attach(s, hello.GetProcessId(), address); err != nil {
		return err
	}
	assigned, err := s.open(ctx)
	if err != nil {
		return err
	}
	// Only now, since the directory drops a worker at any event that leaves it down.
	f.config.Directory.announce(address)
	return s.welcome(ctx, assigned, &v1.LinkWelcome{
		Lease: durationpb.New(f.config.Lease), LogId: f.config.LogID(), Host: hostForOthers(address.GetAddress()),
	})
}

func (f *Fleet) checkHello(name string, hello *v1.LinkHello) error {
	switch {
	case hello.GetProtocol() != protocol.Version:
		return apierr.New(v1.Error_FAILED_PRECONDITION, "the worker speaks protocol %d and the server %d; upgrade the older one",
			hello.GetProtocol(), protocol.Version)
	case f.config.Directory.isEmbedded(name) || name != hello.GetRegistration().GetMetadata().GetName():
		return apierr.New(v1.Error_INVALID_ARGUMENT, "the name %q is that of the server's own worker; choose another", name)
	case hello.GetLogId() != "" && hello.GetLogId() != f.config.LogID():
		return apierr.New(v1.Error_FAILED_PRECONDITION, "the worker's data directory belongs to another server; give it a new one")
	}
	return nil
}

// probeIngress makes a call that changes nothing.
func probeIngress(ctx context.Context, address *v1.PeerIngresses_Entry) error {
	client := newIngressClient(address)
	defer client.Close()
	ctx, cancel := context.WithTimeout(ctx, protocol.JoinTimeout/2)
	defer cancel()
	_, err := client.IdleActors(ctx)
	return err
}

// checkRegistration refuses early what the writer would refuse, so that such a worker never takes the place of the real one.
func (f *Fleet) checkRegistration(name string, spec *v1.WorkerSpec) error {
	var (
		known     *v1.Worker
		uncovered error
	)
	err := f.config.Views.Read(func(state views.State) {
		known, uncovered = state.Worker(name), worker.CheckTenants(state, name, spec)
	})
	if err != nil || uncovered != nil {
		return cmp.Or(err, uncovered)
	}
	if known.GetStatus().GetState().Up() && known.GetSpec().GetDiskId() != spec.GetDiskId() {
		return apierr.New(v1.Error_ALREADY_EXISTS,
			"%s has another data directory; choose another name, or wait until that one is OFFLINE or LOST", kinds.Worker.Ref("", name))
	}
	return nil
}

// attach makes the session the worker's only one. From then on it gets events.
func (f *Fleet) attach(s *session, processID string, address *v1.PeerIngresses_Entry) error {
	f.mu.Lock()
	defer f.mu.Unlock()
	m := f.member(s.name)
	switch {
	case m.expired:
		return apierr.New(v1.Error_UNAVAILABLE, "the worker is just being declared lost")
	case m.session != nil && m.processID != processID:
		return apierr.New(v1.Error_UNAVAILABLE, "another process is connected as worker %q", s.name)
	case m.session != nil:
		m.session.end() // the worker has given that connection up
	}
	*m = member{processID: processID, address: address, session: s, lastHeard: time.Now()}
	return nil
}

func (f *Fleet) detach(s *session) {
	f.mu.Lock()
	defer f.mu.Unlock()
	if m := f.members[s.name]; m != nil && m.session == s {
		m.session = nil
		signal(f.disconnected)
	}
}

// reachableAt replaces a wildcard host by the one that the worker has connected from.
func reachableAt(listening, peer string) string {
	host, port, _ := net.SplitHostPort(listening) // then it cannot be reached, and the probe says so
	if ip, err := netip.ParseAddr(host); host == "" || err == nil && ip.IsUnspecified() {
		host, _, _ = net.SplitHostPort(peer)
	}
	return net.JoinHostPort(host, port)
}

// hostForOthers is empty for an address that other machines cannot use.
func hostForOthers(address string) string {
	host, _, _ := net.SplitHostPort(address)
	if ip, _ := netip.ParseAddr(host); ip.IsLoopback() || host == "localhost" {
		return ""
	}
	return host
}
