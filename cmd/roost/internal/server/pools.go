package server

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"net"
	"net/http"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/spf13/pflag"
	"go.uber.org/zap"

	"github.com/roost/roost/cmd/roost/internal/boskosfile"
	"github.com/roost/roost/cmd/roost/internal/boskossync"
	"github.com/roost/roost/commands/boskos"
	"github.com/roost/roost/commands/executable"
	"github.com/roost/roost/commands/pool"
	"github.com/roost/roost/projections"
	"github.com/roost/roost/projections/access"
	"github.com/roost/roost/projections/views"
	"github.com/roost/roost/proto/kinds"
	"github.com/roost/roost/proto/names"
	v1 "github.com/roost/roost/proto/roost/v1"
)

// PoolSettings are those of pools and of the Boskos door.
type PoolSettings struct {
	Policy            pool.Policy
	RequestTTL, Stall time.Duration
	MaxChores         int

	BoskosAddr, BoskosTenant                       string
	BoskosConfig, BoskosImport, BoskosPasswordFile string
	BoskosOpen                                     bool
	ConfigInterval                                 time.Duration
}

func (p *PoolSettings) bind(flags *pflag.FlagSet) {
	flags.DurationVar(&p.RequestTTL, "request-ttl", 30*time.Second, "how long a refused request id keeps its place in a pool's queue")
	flags.DurationVar(&p.Policy.Grace, "lease-grace", 10*time.Minute, "after an import or an outage a holder has its time limit again, up to this long")
	flags.DurationVar(&p.Stall, "outage-after", 5*time.Second, "how long the server must stand still for that to count as an outage")
	flags.IntVar(&p.MaxChores, "max-chores", 64, "janitors, builders, cleaners and clonings at once, shared fairly by all pools")
	flags.DurationVar(&p.Policy.NeglectAfter, "dirty-warning", 10*time.Minute, "how long a dirty item may wait for a janitor before its pool warns")

	flags.StringVar(&p.BoskosAddr, "boskos-addr", "", "address for Boskos clients (default: none)")
	flags.StringVar(&p.BoskosConfig, "boskos-config", "", "a Boskos config, which is followed as it changes")
	flags.StringVar(&p.BoskosImport, "boskos-import", "", "another server's resources and leases, to take over once")
	flags.StringVar(&p.BoskosTenant, "boskos-tenant", names.DefaultTenant, "the tenant of those pools, which is created if need be")
	flags.StringVar(&p.BoskosPasswordFile, "boskos-password-file", "", "a token that opens only the Boskos door, which then needs one on loopback too")
	flags.BoolVar(&p.BoskosOpen, "boskos-open", false, "ask Boskos clients for no token, on any address")
	flags.DurationVar(&p.ConfigInterval, "boskos-config-interval", 500*time.Millisecond, "how often the config is looked at; a change counts once it has stood that long")
}

func (p *PoolSettings) check(faults *flagFaults) {
	faults.add("boskos-tenant", names.Check(p.BoskosTenant))
	if p.BoskosImport != "" && p.BoskosConfig == "" {
		faults.add("boskos-import", errors.New("needs --boskos-config"))
	}
	if p.BoskosOpen && p.BoskosPasswordFile != "" {
		faults.add("boskos-open", errors.New("cannot be given together with --boskos-password-file"))
	}
}

func (p *PoolSettings) policy(runs executable.Policy) pool.Policy {
	policy := p.Policy
	if policy.Executables = runs; p.BoskosConfig != "" {
		policy.ConfigTenant = p.BoskosTenant
	}
	return policy
}

// boskosTenant is empty if there is neither a door nor a config.
func (p *PoolSettings) boskosTenant() string {
	if p.BoskosAddr == "" && p.BoskosConfig == "" {
		return ""
	}
	return p.BoskosTenant
}

// routerDomain is how the URL of an actor ends.
func (s *server) routerDomain() string {
	_, port, _ := net.SplitHostPort(s.router.addr.String()) // a listener's address has one
	return net.JoinHostPort(s.settings.Workers.Router.Domain, port)
}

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
		Store: s.store, Sender: s.writer.As("boskos-config").InEpoch(s.store.Head().Epoch), Logger: s.logger.Named("boskos"), Metrics: metrics,
	})
	if err == nil {
		s.backgroundUntil(ctx, undo, syncer.Run)
	}
	return err
}

// openBoskos takes its port last, so that no client meets a server that lacks its lease.
func (s *server) openBoskos(ctx context.Context) error {
	p := s.settings.Pools
	s.metrics.MustRegister(poolCensus{s.store})
	if p.BoskosAddr == "" {
		return nil
	}
	// Resolved once, so that the address which is judged is the one that is bound.
	addr, err := net.ResolveTCPAddr("tcp", p.BoskosAddr)
	if err != nil {
		return fmt.Errorf("--boskos-addr: %w", err)
	}
	callerOf, open, err := p.boskosCaller(addr)
	if err != nil {
		return err
	}
	door := boskos.NewDoor(boskos.Config{Tenant: p.BoskosTenant, Sender: s.writer.As("boskos"), Store: s.store, BodyTimeout: s.settings.HTTPTimeout, Metrics: s.metrics})
	l, err := s.listen(ctx, "--boskos-addr", addr.String(), s.identify(basicToken, boskos.Guard(callerOf, door)))
	if web, _ := s.settings.TLS.schemes(); err == nil {
		s.logger.Info("serving Boskos clients", zap.String("url", urlOf(web, l.addr)), zap.String("tenant", p.BoskosTenant), zap.Bool("needsPassword", !open))
	}
	return err
}

// boskosCaller says whose rights a request has. An open door and the door's own password give all that the protocol can do.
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

// poolCensus reports how each pool stands, at each scrape.
type poolCensus struct {
	store *projections.Store
}

var (
	poolItemsMetric   = prometheus.NewDesc("roost_pool_items", "A pool's items that are free, dirty, leased, in a chore, or failing their chores.", []string{"tenant", "pool", "group"}, nil)
	poolWarningMetric = prometheus.NewDesc("roost_pool_warning", "1 while a pool's status has a warning.", []string{"tenant", "pool"}, nil)
	reportedGroups    = map[string]views.ItemGroup{
		"free": views.Idle(v1.PhaseFree), "dirty": views.Idle(v1.PhaseDirty), "leased": views.LeasedItems, "chore": views.ChoreItems, "failing": views.FailingItems,
	}
)

func (c poolCensus) Describe(descriptions chan<- *prometheus.Desc) {
	descriptions <- poolItemsMetric
	descriptions <- poolWarningMetric
}

func (c poolCensus) Collect(metrics chan<- prometheus.Metric) {
	err := c.store.Read(func(s views.State) {
		for _, ref := range s.Listed(kinds.Pool, views.InState(v1.Pool_ACTIVE.String())) {
			for label, group := range reportedGroups {
				metrics <- prometheus.MustNewConstMetric(poolItemsMetric, prometheus.GaugeValue, float64(s.CountItems(ref, group)), ref.Tenant, ref.Name, label)
			}
			warned := min(1, len(s.Pool(ref.Tenant, ref.Name).GetStatus().GetWarning()))
			metrics <- prometheus.MustNewConstMetric(poolWarningMetric, prometheus.GaugeValue, float64(warned), ref.Tenant, ref.Name)
		}
	})
	if err != nil {
		metrics <- prometheus.NewInvalidMetric(poolItemsMetric, err)
	}
}
