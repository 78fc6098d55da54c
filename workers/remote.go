package workers

import (
	"cmp"
	"context"
	"crypto/rand"
	"crypto/tls"
	"fmt"
	"net"
	"net/http"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"go.uber.org/zap"

	v1 "github.com/roost/roost/proto/roost/v1"
	"github.com/roost/roost/workers/agent"
	"github.com/roost/roost/workers/link"
	"github.com/roost/roost/workers/protocol"
	"github.com/roost/roost/workers/protocol/ingress"
)

// RemoteConfig is what a worker works with that reaches its server over the network:
// one in a process of its own, or that of a server in a cluster, which has to follow the writer.
type RemoteConfig struct {
	HostSettings
	Name string
	// Dir is absolute, and the caller holds its lock.
	Dir string
	// DiskID names the directory, and LogID the log that it belongs to, if any yet. Joined is told the server's log at each join.
	DiskID, LogID string
	Joined        func(logID string) error

	// ServerURL may be several, between commas.
	ServerURL, Token string
	// Successor is for a server's own worker, which waits until one of its name with another disk is lost.
	Successor bool
	// Trust is for a server with TLS, and nil for the system's roots.
	Trust *tls.Config
	// Certificate, if set, is the listener's, in DER.
	Certificate []byte
	Listener    net.Listener
	// Advertise is the listener's address as the server reaches it, if that is another.
	Advertise string
	// Rest answers the listener's requests that are not the server's calls.
	Rest            http.Handler
	ShutdownTimeout time.Duration
	Logger          *zap.Logger
	Metrics         prometheus.Registerer
}

// RunRemote works for a server until ctx ends or the server refuses it. In the first
// case it has its actors suspended before it returns.
func RunRemote(ctx context.Context, config RemoteConfig) error {
	hosting, err := config.agentConfig(config.Name, config.Dir, config.Logger, config.Metrics)
	if err != nil {
		return err
	}
	transport := link.NewRemote(config.ServerURL, config.Token, config.Name, config.Trust)
	hosting.Server = link.Server{Service: transport, Cache: hosting.Cache}
	worker := agent.NewAgent(hosting)
	defer worker.Close()

	hello := &v1.LinkHello{
		Registration: config.registration(config.Name, config.DiskID, worker, config.Logger), ProcessId: rand.Text(), LogId: config.LogID,
		IngressAddress: cmp.Or(config.Advertise, config.Listener.Addr().String()),
		IngressKey:     rand.Text(), IngressCertificate: config.Certificate,
	}
	listener := &http.Server{
		Handler: ingress.Handler(worker, hello.GetIngressKey(), config.Rest), ErrorLog: zap.NewStdLog(config.Logger.Named("http")),
		ReadHeaderTimeout: protocol.JoinTimeout, IdleTimeout: 2 * time.Minute,
	}
	defer func() { _ = listener.Close() }()
	go func() { _ = listener.Serve(config.Listener) }() // the server finds out if it cannot reach it

	session := link.Start(link.Config{
		Transport: transport, Agent: worker, Hello: hello, Joined: config.joined, Logger: config.Logger,
		Clustered: config.Successor || transport.Clustered(), Successor: config.Successor,
	})
	defer session.Close()
	select {
	case <-session.Done():
		return fmt.Errorf("the server refuses this worker: %w", session.Err())
	case <-ctx.Done():
	}
	config.Logger.Info("shutting down")
	stopping, cancel := context.WithTimeout(context.WithoutCancel(ctx), config.ShutdownTimeout)
	defer cancel()
	return session.Shutdown(stopping)
}

func (c *RemoteConfig) joined(welcome *v1.LinkWelcome) error {
	c.Logger.Info("joined", zap.String("server", c.ServerURL), zap.Stringer("ingress", c.Listener.Addr()),
		zap.Duration("lease", welcome.GetLease().AsDuration()))
	return c.Joined(welcome.GetLogId())
}
