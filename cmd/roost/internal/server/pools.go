package server

import (
	"errors"
	"time"

	"github.com/spf13/pflag"

	"github.com/roost/roost/commands/decide/executable"
	"github.com/roost/roost/commands/decide/pool"
	"github.com/roost/roost/proto/syntax/names"
)

// PoolSettings are those of pools and of the Boskos API.
type PoolSettings struct {
	Policy            pool.Policy
	RequestTTL, Stall time.Duration
	MaxJobs           int

	BoskosAddr, BoskosTenant                       string
	BoskosConfig, BoskosImport, BoskosPasswordFile string
	BoskosOpen                                     bool
	ConfigInterval                                 time.Duration
}

func (p *PoolSettings) bind(flags *pflag.FlagSet) {
	flags.DurationVar(&p.RequestTTL, "request-ttl", 30*time.Second, "how long a refused request id keeps its position in a pool's queue")
	flags.DurationVar(&p.Policy.Grace, "lease-grace", 10*time.Minute,
		"after an import or an outage a holder has its time limit again, up to this long")
	flags.DurationVar(&p.Stall, "outage-after", 5*time.Second, "how long the server must stand still for that to count as an outage")
	flags.IntVar(&p.MaxJobs, "max-chores", 64, "janitors, builders, cleaners and clonings at once, shared fairly by all pools")
	flags.DurationVar(&p.Policy.NeglectAfter, "dirty-warning", 10*time.Minute,
		"how long a dirty item may wait for a janitor before its pool warns")

	flags.StringVar(&p.BoskosAddr, "boskos-addr", "", "address for Boskos clients (default: none)")
	flags.StringVar(&p.BoskosConfig, "boskos-config", "", "a Boskos config, which is followed as it changes")
	flags.StringVar(&p.BoskosImport, "boskos-import", "", "another server's resources and leases, to take over once")
	flags.StringVar(&p.BoskosTenant, "boskos-tenant", names.DefaultTenant, "the tenant of those pools, which is created if need be")
	flags.StringVar(&p.BoskosPasswordFile, "boskos-password-file", "",
		"a token that opens only the Boskos API, which then needs one on loopback too")
	flags.BoolVar(&p.BoskosOpen, "boskos-open", false, "ask Boskos clients for no token, on any address")
	flags.DurationVar(&p.ConfigInterval, "boskos-config-interval", 500*time.Millisecond,
		"how often the config is looked at; a change counts once it has stood that long")
}

func (p *PoolSettings) check(errs *flagErrors) {
	errs.add("boskos-tenant", names.Check(p.BoskosTenant))
	if p.BoskosImport != "" && p.BoskosConfig == "" {
		errs.add("boskos-import", errors.New("needs --boskos-config"))
	}
	if p.BoskosOpen && p.BoskosPasswordFile != "" {
		errs.add("boskos-open", errors.New("cannot be given together with --boskos-password-file"))
	}
}

func (p *PoolSettings) policy(runs executable.Policy) pool.Policy {
	policy := p.Policy
	policy.Executables = runs
	if p.BoskosConfig != "" {
		policy.ConfigTenant = p.BoskosTenant
	}
	return policy
}

// boskosTenant is empty if there is neither a listener nor a config.
func (p *PoolSettings) boskosTenant() string {
	if p.BoskosAddr == "" && p.BoskosConfig == "" {
		return ""
	}
	return p.BoskosTenant
}
