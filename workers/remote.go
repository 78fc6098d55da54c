package workers

import (
	"context"
	"crypto/rand"
	"crypto/tls"
	"errors"
	"fmt"
	"net"
	"net/http"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"go.uber.org/zap"

	v1 "github.com/roost/roost/proto/roost/v1"
	"github.com/roost/roost/workers/agent"
	"github.com/roost/roost/workers/protocol/ingress"
	"github.com/roost/roost/workers/protocol/link"
)

// RemoteConfig is what a worker in a process of its own works with.
type RemoteConfig struct {
	HostSettings
	Name string
	// Dir is absolute, and the caller holds its lock.
	Dir string
	// DiskID and LogID are the directory's. Joined is told the latter.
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

// farewell is how long a worker that has nothing left tries to say that it is gone. A server that
// does not hear it finds out by the lease.
const farewell = 3 * time.Second

// RunRemote works for a server until ctx ends or the server refuses it. In the first
// case it has its actors suspended before it returns.
func RunRemote(ctx context.Context, config RemoteConfig) error {
	hosting, err := config.hostConfig(config.Name, config.Dir, config.Logger, config.Metrics)
	if err != nil {
		return err
	}
	server := link.NewServer(config.ServerURL, config.Token, config.Name, config.Trust, hosting.Cache)
	hosting.Server = server
	agent := agent.NewAgent(hosting)
	defer agent.Close()

	hello := &v1.LinkHello{
		Protocol: link.Protocol, Registration: config.registration(config.Name, config.DiskID, agent, config.Logger),
		ProcessId: rand.Text(), LogId: config.LogID, IngressAddress: config.Advertise, IngressKey: rand.Text(), IngressCertificate: config.Certificate,
	}
	if hello.GetIngressAddress() == "" {
		hello.IngressAddress = config.Listener.Addr().String()
	}
	door := &http.Server{
		Handler: ingress.Handler(agent, hello.GetIngressKey(), config.Rest), ErrorLog: zap.NewStdLog(config.Logger.Named("http")),
		ReadHeaderTimeout: link.JoinTimeout, IdleTimeout: 2 * time.Minute,
	}
	defer func() { _ = door.Close() }()
	go func() { _ = door.Serve(config.Listener) }() // the server finds out if it cannot reach it

	joined := link.New(link.Config{Server: server, Agent: agent, Hello: hello, Successor: config.Successor, Logger: config.Logger, Joined: func(welcome *v1.LinkWelcome) error {
		config.Logger.Info("joined", zap.String("server", config.ServerURL), zap.Stringer("ingress", config.Listener.Addr()), zap.Duration("lease", welcome.GetLease().AsDuration()))
		return config.Joined(welcome.GetLogId())
	}})
	linked, unlink := context.WithCancel(context.WithoutCancel(ctx))
	defer unlink()
	ended := make(chan error, 1)
	go func() { ended <- joined.Run(linked) }()
	select {
	case err := <-ended:
		return fmt.Errorf("the server refuses this worker: %w", err)
	case <-ctx.Done():
	}

	config.Logger.Info("shutting down")
	leaving, cancel := context.WithTimeout(linked, config.ShutdownTimeout)
	defer cancel()
	if err := joined.Drain(leaving); err != nil {
		if !agent.HasPrograms() {
			return nil
		}
		return err
	}
	if agent.StopRuns(leaving) != nil {
		return errors.New("not all executables stopped in time")
	}
	joined.Leave()
	select {
	case err = <-ended:
	case <-leaving.Done():
	case <-time.After(farewell):
	}
	return err
}
