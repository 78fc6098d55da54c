package server

import (
	"context"
	"crypto/rand"
	"fmt"
	"net"
	"net/http"

	"github.com/prometheus/client_golang/prometheus"
	"go.uber.org/zap"

	"github.com/roost/roost/commands/access"
	"github.com/roost/roost/commands/boskos"
	"github.com/roost/roost/commands/boskos/boskosfile"
	"github.com/roost/roost/commands/boskos/boskossync"
)

// syncPools returns once the import and the config are applied.
func (s *server) syncPools(ctx context.Context, undo *teardown, metrics prometheus.Registerer) error {
	p := s.settings.Pools
	if p.boskosTenant() == "" {
		return nil
	}
	if err := s.ensureTenant(ctx, p.BoskosTenant); err != nil || p.BoskosConfig == "" {
		return err
	}
	syncer, err := boskossync.Start(ctx, boskossync.Config{
		Tenant: p.BoskosTenant, ConfigFile: p.BoskosConfig, ImportFile: p.BoskosImport, Interval: p.ConfigInterval,
		Store: s.store, Sender: s.writer.As("boskos-config").InEpoch(s.store.Head().Epoch),
		Logger: s.logger.Named("boskos"), Metrics: metrics,
	})
	if err == nil {
		s.backgroundUntil(ctx, undo, syncer.Run)
	}
	return err
}

// openBoskos listens only after the bootstrap has imported the leases, so that no client is told that its lease is unknown.
func (s *server) openBoskos(ctx context.Context) error {
	p := s.settings.Pools
	s.metrics.MustRegister(poolCollector{s.store})
	if p.BoskosAddr == "" {
		return nil
	}
	// Resolved once, so that the address which is checked is the one that is bound.
	addr, err := net.ResolveTCPAddr("tcp", p.BoskosAddr)
	if err != nil {
		return fmt.Errorf("--boskos-addr: %w", err)
	}
	callerOf, open, err := p.boskosCaller(addr)
	if err != nil {
		return err
	}
	handler := boskos.NewHandler(boskos.Config{
		Tenant: p.BoskosTenant, Sender: s.writer.As("boskos"), Store: s.store, BodyTimeout: s.settings.HTTPTimeout, Metrics: s.metrics,
	})
	l, err := s.listen(ctx, "--boskos-addr", addr.String(), s.identify(basicToken, boskos.Guard(callerOf, handler)))
	if web, _ := s.settings.TLS.schemes(); err == nil {
		s.logger.Info("serving Boskos clients",
			zap.String("url", urlOf(web, l.addr)), zap.String("tenant", p.BoskosTenant), zap.Bool("needsPassword", !open))
	}
	return err
}

// boskosCaller says whose rights a request has. On an open listener, or with the Boskos password,
// it may do all that the protocol can.
func (p *PoolSettings) boskosCaller(addr *net.TCPAddr) (callerOf func(*http.Request) access.Caller, open bool, _ error) {
	if p.BoskosPasswordFile == "" && (p.BoskosOpen || addr.IP.IsLoopback()) {
		return func(*http.Request) access.Caller { return access.Admin() }, true, nil
	}
	own := credentialOf(rand.Text())
	if p.BoskosPasswordFile != "" {
		text, err := boskosfile.ReadPassword(p.BoskosPasswordFile)
		if err != nil {
			return nil, false, fmt.Errorf("--boskos-password-file: %w", err)
		}
		own = credentialOf(text)
	}
	return func(r *http.Request) access.Caller {
		if own.matches(basicToken(r)) {
			return access.Admin()
		}
		return access.From(r.Context())
	}, false, nil
}
