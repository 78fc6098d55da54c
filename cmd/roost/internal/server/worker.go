package server

import (
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"net"
	"net/http"
	"strings"
	"time"

	"github.com/prometheus/client_golang/prometheus/promhttp"
	"github.com/spf13/pflag"
	"go.uber.org/zap"

	"github.com/roost/roost/cmd/roost/internal/datadir"
	"github.com/roost/roost/proto/syntax/names"
	"github.com/roost/roost/proto/sys/tlsfiles"
	"github.com/roost/roost/workers"
)

// WorkerSettings are all that can be set of a worker in a process of its own.
type WorkerSettings struct {
	workers.RemoteConfig
	DataDir        datadir.Dir
	listen         string
	allowPlaintext bool
	disk           DiskSettings
}

// Bind makes a flag of each setting but the data directory, the server and the token.
func (s *WorkerSettings) Bind(flags *pflag.FlagSet, defaultName string) {
	flags.SortFlags = false
	flags.StringVar(&s.Name, "name", defaultName, "the worker's name")
	flags.StringVar(&s.listen, "listen", "127.0.0.1:0",
		"address on which the server reaches this worker; on another machine, such as 0.0.0.0:7090")
	flags.StringVar(&s.Advertise, "advertise", "", "that address as the server sees it, if it is another")
	bindPlaintext(flags, &s.allowPlaintext)
	s.HostSettings.Bind(flags, "label")
	s.disk.bind(flags)
	flags.DurationVar(&s.ShutdownTimeout, "shutdown-timeout", time.Minute,
		"how long a shutdown may spend on suspending actors and stopping executables")
}

// Check returns every error in the settings that are bound to flags.
func (s *WorkerSettings) Check(flags *pflag.FlagSet) error {
	var errs flagErrors
	errs.checkAll(flags)
	errs.add("name", names.Check(s.Name))
	errs.add("listen", checkAddress(s.listen))
	if s.Advertise != "" {
		errs.add("advertise", checkAddress(s.Advertise))
	}
	s.HostSettings.Check("label", errs.add)
	s.disk.check(&errs)
	return errors.Join(errs...)
}

// RunWorker works for a server until ctx ends, and returns after a clean shutdown.
func RunWorker(ctx context.Context, settings WorkerSettings, logger *zap.Logger) (err error) {
	dir, config := settings.DataDir, settings.RemoteConfig
	unlock, err := dir.Lock()
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, unlock()) }()
	if config.DiskID, config.LogID, err = dir.WorkerIdentity(); err != nil {
		return err
	}
	if config.MinFreeBytes, err = settings.disk.minimumUnder(string(dir)); err != nil {
		return err
	}
	secure := strings.HasPrefix(strings.ToLower(config.ServerURL), "https://")
	if !secure && isExposed(settings.listen) && !settings.allowPlaintext {
		return fmt.Errorf("--listen %s is not loopback, so reach the server by https://, or else give --allow-plaintext", settings.listen)
	}
	if config.Listener, err = new(net.ListenConfig).Listen(ctx, "tcp", settings.listen); err != nil {
		return fmt.Errorf("%w; choose another --listen", err)
	}
	defer func() { _ = config.Listener.Close() }() // if it was never served
	// The worker sends this certificate in its hello, over its TLS connection to the server, which then trusts only that one.
	if secure {
		var serving *tls.Config
		if serving, config.Certificate, err = tlsfiles.Ephemeral(); err != nil {
			return err
		}
		config.Listener = tls.NewListener(config.Listener, serving)
	}
	metrics, mux := newMetrics(), http.NewServeMux()
	mux.Handle("/metrics", promhttp.HandlerFor(metrics, promhttp.HandlerOpts{}))
	own := credentialOf(config.Token)
	hasOwnToken := func(r *http.Request) bool { return own.matches(bearerToken(r)) }
	config.Rest = probes(func() bool { return ctx.Err() == nil }, requireToken(hasOwnToken, mux))
	config.Dir, config.Joined, config.Logger, config.Metrics = dir.Worker(), dir.BindToLog, logger, metrics
	return workers.RunRemote(ctx, config)
}
