package server

import (
	"errors"
	"fmt"
	"net"
	"strings"
	"time"

	"github.com/spf13/pflag"

	"github.com/roost/roost/cmd/roost/internal/console"
	"github.com/roost/roost/cmd/roost/internal/datadir"
	"github.com/roost/roost/commands"
	"github.com/roost/roost/commands/decide/actor"
	"github.com/roost/roost/commands/decide/executable"
	"github.com/roost/roost/commands/decide/secret"
	"github.com/roost/roost/commands/registry"
	"github.com/roost/roost/commands/shard/cluster"
	"github.com/roost/roost/proto/syntax/names"
	"github.com/roost/roost/workers"
)

// The addresses of a server without flags.
const (
	DefaultNATSAddr   = "127.0.0.1:4222"
	DefaultHTTPAddr   = "127.0.0.1:7070"
	DefaultRouterAddr = "127.0.0.1:7080"
)

// Settings are all that can be set of a server.
type Settings struct {
	DataDir datadir.Dir
	// Token is the admin's. Empty means the one in the data directory.
	Token string

	NATSAddr, HTTPAddr, RouterAddr string

	TLS     TLSSettings
	Store   StoreSettings
	Cluster cluster.Settings
	Archive ArchiveSettings
	Disk    DiskSettings

	QueueLength, ChangeWindow, ChangeStreamSize, TokenConnections int
	changeBytes                                                   changeBytes

	ReceiptTTL, LogTimeout, LogRetryBudget, OperationTimeout time.Duration
	HTTPTimeout, WatchKeepalive, ShutdownTimeout             time.Duration

	Console     console.Settings
	Actors      actor.Policy
	Executables executable.Policy
	Workers     workers.Settings
	Pools       PoolSettings
}

// Defaults returns the settings of a server without flags.
func Defaults() Settings {
	var s Settings
	s.Bind(pflag.NewFlagSet("", pflag.ContinueOnError))
	return s
}

// Bind makes a flag of each setting but the data directory and the token.
func (s *Settings) Bind(flags *pflag.FlagSet) {
	flags.SortFlags = false
	flags.StringVar(&s.NATSAddr, "nats-addr", DefaultNATSAddr, "address for NATS clients")
	flags.StringVar(&s.HTTPAddr, "http-addr", DefaultHTTPAddr, "address of the HTTP API")
	flags.StringVar(&s.RouterAddr, "router-addr", DefaultRouterAddr, "address for requests to actors")
	s.TLS.bind(flags)
	s.Store.bindForServing(flags)
	s.Archive.bind(flags)
	s.Disk.bind(flags)
	s.Cluster.Bind(flags)

	w := &s.Workers
	w.Host.Bind(flags, "worker-label")
	flags.Lookup("slots").Usage += "; 0 for no embedded worker"
	flags.DurationVar(&w.Lease, "worker-lease", 30*time.Second,
		"how long another worker runs actors without an answer; it is lost after half as long again")
	flags.IntVar(&s.Actors.KeepSnapshots, "keep-snapshots", 3, "snapshots kept for each actor")
	flags.DurationVar(&w.KeepBundles, "keep-bundles", time.Hour, "how long uploaded code is kept that no template has named yet")
	flags.DurationVar(&w.SweepInterval, "sweep-interval", 10*time.Minute, "how often half-written snapshots are looked for")
	flags.Int64Var(&w.MaxCopyBytes, "max-copy-bytes", 1<<30, "the most that one copy into or out of an actor may hold")
	flags.DurationVar(&s.Actors.CrashBackoff, "crash-backoff", time.Second,
		"how long no request wakes an actor after its second crash in a row; it doubles six times")
	flags.DurationVar(&s.Actors.MaxHold, "max-hold", actor.DefaultMaxHold,
		"how long one hold may keep an actor awake before it has to be taken again")
	flags.DurationVar(&s.Actors.UsageInterval, "usage-interval", 5*time.Minute,
		"how often the usage of tenants, and of actors that stay awake, is logged")
	flags.StringSliceVar((*[]string)(&w.TenantRegistries), "tenant-registries", nil,
		"registries at private addresses that tenants without trust may pull from, as HOST or HOST:PORT")
	flags.StringVar(&w.IdentityIssuer, "identity-issuer", "roost",
		"the issuer in actors' identity tokens; for OpenID discovery, the URL at which verifiers reach --http-addr")
	flags.DurationVar(&s.Executables.PendingTimeout, "pending-timeout", 10*time.Minute,
		"how long an executable may wait for a worker or for another's port")
	flags.DurationVar(&s.Executables.TTL, "executable-ttl", time.Hour, "how long an executable and its logs are kept after it has ended")

	w.Tenants.Bind(flags)

	flags.StringVar(&w.Router.Domain, "router-domain", "localhost", "end of actors' host names: <actor>.<tenant>.<domain>")
	flags.DurationVar(&w.Router.SlotWait, "router-slot-wait", 5*time.Second, "how long a request may wait for a free slot")
	flags.DurationVar(&w.Router.WakeTimeout, "router-wake-timeout", time.Minute, "how long a request may wait for its actor in all")
	flags.DurationVar(&w.Router.StallTimeout, "router-stall-timeout", 30*time.Second,
		"how long a request's body may stall, while nothing is answered either")
	flags.IntVar(&w.Router.MaxParked, "router-max-parked", 4096, "requests that may wait for their actors at once")

	s.Pools.bind(flags)
	s.Console.Bind(flags)

	flags.IntVar(&s.QueueLength, "queue-length", 8192, "commands that may wait for the writer")
	flags.DurationVar(&s.ReceiptTTL, "receipt-ttl", time.Hour, "how long a command id is remembered")
	flags.IntVar(&s.ChangeWindow, "change-window", 100_000, "newest changes from which a watch can start")
	flags.IntVar(&s.ChangeStreamSize, "change-stream-size", 100_000,
		"changes that the stream ROOST_CHANGES keeps; each object among them takes about 200 bytes of memory")
	flags.StringVar(&s.changeBytes.text, "change-bytes", "",
		"disk space of the change window and the change stream together (default: 1Gi, or a sixteenth of a smaller disk)")
	flags.IntVar(&s.TokenConnections, "max-token-connections", 256,
		"NATS connections that any token but the admin's may have to this server")
	flags.DurationVar(&s.OperationTimeout, "operation-timeout", 10*time.Minute, "how long an operation may take")
	flags.DurationVar(&s.LogTimeout, "log-timeout", 10*time.Second, "how long one request to JetStream may take")
	flags.DurationVar(&s.LogRetryBudget, "log-patience", time.Minute,
		"how long an unconfirmed commit is sent again before the server stops")
	flags.DurationVar(&s.HTTPTimeout, "http-timeout", 30*time.Second,
		"how long a caller may take over a request's headers, or a command's body")
	flags.DurationVar(&s.WatchKeepalive, "watch-keepalive", 15*time.Second, "how often a quiet watch is written to")
	flags.DurationVar(&s.ShutdownTimeout, "shutdown-timeout", time.Minute,
		"how long a shutdown may spend on suspending actors and stopping executables")
}

const (
	maxKeepSnapshots = 500 // so that deleting an actor stays one decision
	minLease         = 100 * time.Millisecond
)

// Check returns every error in the settings that are bound to flags.
func (s *Settings) Check(flags *pflag.FlagSet) error {
	var errs flagErrors
	errs.checkAll(flags)
	if s.Actors.KeepSnapshots > maxKeepSnapshots {
		errs.add("keep-snapshots", fmt.Errorf("must be at most %d", maxKeepSnapshots))
	}
	waits := map[string]time.Duration{"router-slot-wait": s.Workers.Router.SlotWait, "crash-backoff": s.Actors.CrashBackoff}
	for flag, duration := range waits {
		if duration > commands.MaxWait {
			errs.add(flag, fmt.Errorf("must be at most %s", commands.MaxWait))
		}
	}
	if s.Workers.Lease < minLease {
		errs.add("worker-lease", fmt.Errorf("must be at least %s", minLease))
	}
	s.Workers.Router.Domain = strings.ToLower(strings.Trim(s.Workers.Router.Domain, "."))
	errs.add("router-domain", names.CheckDotted(s.Workers.Router.Domain))
	s.Workers.UsageInterval = s.Actors.UsageInterval
	errs.add("change-bytes", s.changeBytes.parse())
	s.Pools.check(&errs)
	s.Store.check(&errs)
	s.checkCluster(&errs)
	s.Archive.check(&errs)
	s.Disk.check(&errs)
	s.Workers.Host.Launch.Sandbox.Private = append(s.Workers.Host.Launch.Sandbox.Private, s.Store.private()...)
	errs.add("tenant-registries", s.Workers.TenantRegistries.Check())
	s.Workers.Tenants.Check(errs.add)
	s.TLS.check(&errs, map[string]string{
		"nats-addr": s.NATSAddr, "http-addr": s.HTTPAddr, "router-addr": s.RouterAddr, "boskos-addr": s.Pools.BoskosAddr,
	})
	s.Workers.Host.Check("worker-label", errs.add)
	return errors.Join(errs...)
}

type flagErrors []error

func (f *flagErrors) add(flag string, err error) {
	if err != nil {
		*f = append(*f, fmt.Errorf("--%s: %w", flag, err))
	}
}

// checkAll checks that every number and duration is positive, and that every address is host:port.
func (f *flagErrors) checkAll(flags *pflag.FlagSet) {
	flags.VisitAll(func(flag *pflag.Flag) {
		text := flag.Value.String()
		switch kind := flag.Value.Type(); {
		case (kind == "duration" || kind == "int" || kind == "int64") && (text[0] == '-' || text == "0" || text == "0s"):
			f.add(flag.Name, errors.New("must be more than 0"))
		case strings.HasSuffix(flag.Name, "-addr") && text+flag.DefValue != "":
			f.add(flag.Name, checkAddress(text))
		}
	})
}

func checkAddress(text string) error {
	if _, _, err := net.SplitHostPort(text); err != nil {
		return fmt.Errorf("%q is not host:port", text)
	}
	return nil
}

// policies are the settings as the decisions take them.
func policies(settings Settings, seal secret.Seal) registry.Policies {
	tenants := settings.Workers.Tenants.Policy(settings.OperationTimeout)
	tenants.Boskos = settings.Pools.boskosTenant()
	runs := settings.Executables
	if !settings.Cluster.On() {
		runs.HomeWorker = workers.EmbeddedName
	}
	return registry.Policies{Tenants: tenants, Actors: settings.Actors, Executables: runs, Pools: settings.Pools.policy(runs), Seal: seal}
}
