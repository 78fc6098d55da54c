// Package boskossync keeps one tenant's pools as a Boskos config describes them, and imports
// another server's leases. The last good config is in the log, as the pools and items that it made.
package boskossync

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"sync/atomic"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/promauto"
	"go.uber.org/zap"

	"github.com/roost/roost/commands"
	"github.com/roost/roost/commands/boskos/boskosfile"
	"github.com/roost/roost/projections"
	"github.com/roost/roost/proto/kinds"
	v1 "github.com/roost/roost/proto/roost/v1"
	"github.com/roost/roost/proto/subjects"
)

// Config is what a syncer works with. ImportFile may be empty, for none.
type Config struct {
	Tenant, ConfigFile, ImportFile string
	// Interval is how often the config is polled.
	Interval time.Duration
	Store    *projections.Store
	Sender   commands.Sender
	Logger   *zap.Logger
	Metrics  prometheus.Registerer
}

// Syncer follows one config file.
type Syncer struct {
	Config
	file  configFile
	valid prometheus.Gauge
	// applied is the reading that was last acted on, and good the last that was accepted. They stay
	// text: parsed, a large config would be work for every garbage collection.
	applied, good reading
	// rejected is set while the file is invalid, and vacated when a deletion has freed a name that it may want.
	rejected, vacated atomic.Bool
	unlisten          func()
	// digest is that of the import, for the pools to remember.
	digest string
}

func (s *Syncer) parse(r reading) (*boskosfile.Config, error) {
	if r.failure != "" {
		return nil, errors.New(r.failure)
	}
	config, err := boskosfile.ParseConfig(s.ConfigFile, []byte(r.text))
	if err == nil {
		err = s.checkClashes(config)
	}
	return config, err
}

// Start applies the import and then the config. An invalid config is an error only if no earlier one is in force.
func Start(ctx context.Context, config Config) (*Syncer, error) {
	s := &Syncer{Config: config, file: configFile{path: config.ConfigFile}}
	s.valid = promauto.With(config.Metrics).NewGauge(prometheus.GaugeOpts{
		Name: "roost_boskos_config_valid",
		Help: "0 while the Boskos config file is rejected, and the last good one is in force.",
	})
	pools, err := s.configuredPools()
	if err != nil {
		return nil, err
	}
	s.applied = s.file.read()
	parsed, invalid := s.parse(s.applied)
	if invalid != nil && len(pools) == 0 {
		return nil, fmt.Errorf("--boskos-config: %w", invalid)
	}
	if s.ImportFile != "" {
		if err := s.importOnce(ctx, pools, invalid); err != nil {
			return nil, fmt.Errorf("--boskos-import: %w", err)
		}
	}
	s.unlisten = s.Store.Listen(s.observe)
	if invalid != nil {
		err = s.reject(ctx, invalid)
	} else {
		err = s.accept(ctx, parsed)
	}
	if err != nil {
		s.unlisten()
		return nil, err
	}
	return s, nil
}

// Run follows the file until ctx ends.
func (s *Syncer) Run(ctx context.Context) error {
	defer s.unlisten()
	tick := time.NewTicker(s.Interval)
	defer tick.Stop()
	for {
		select {
		case <-ctx.Done():
			return nil
		case <-tick.C:
		}
		var err error
		switch {
		case s.file.changed():
			// It has to stay unchanged for one interval, so that a file which is being written is not taken for a shorter one.
		case s.file.last != s.applied:
			err = s.reload(ctx, s.file.last)
		case s.vacated.Swap(false):
			err = s.reapply(ctx)
			if err != nil {
				s.vacated.Store(true)
			}
		}
		if err != nil && ctx.Err() == nil {
			s.Logger.Warn("the Boskos config is not fully applied yet", zap.Duration("retry", s.Interval), zap.Error(err))
		}
	}
}

// observe looks for a deletion that frees a name which the config may want: one that moved to
// another type while it was leased, or one that made the config clash.
func (s *Syncer) observe(event projections.Applied) {
	if !event.Deleted || event.Ref.Tenant != s.Tenant {
		return
	}
	item, isItem := event.Object.(*v1.Item)
	byName := event.Ref.Kind == kinds.Pool || isItem && !item.GetStatus().GetDynamic()
	if byName && (s.rejected.Load() || item.GetStatus().GetLeaving()) {
		s.vacated.Store(true)
	}
}

// reapply applies the config again. If the file is rejected, it first gives the pools the names of the last good one.
func (s *Syncer) reapply(ctx context.Context) error {
	if s.good != s.applied {
		if good, invalid := s.parse(s.good); invalid == nil {
			if err := s.syncNames(ctx, good); err != nil {
				return err
			}
		}
	}
	return s.reload(ctx, s.applied)
}

func (s *Syncer) reload(ctx context.Context, now reading) error {
	s.applied = now
	config, err := s.parse(now)
	if err != nil {
		err = s.reject(ctx, err)
	} else {
		err = s.accept(ctx, config)
	}
	if err != nil {
		s.applied = reading{failure: "it is applied in part"}
	}
	return err
}

func (s *Syncer) accept(ctx context.Context, config *boskosfile.Config) error {
	s.good = s.applied
	s.rejected.Store(false)
	if err := s.apply(ctx, config); err != nil {
		return err
	}
	s.valid.Set(1)
	s.Logger.Info("applied the Boskos config",
		zap.String("file", s.ConfigFile), zap.Int("types", len(config.Types)), zap.Int("names", len(config.ByName)))
	return nil
}

func (s *Syncer) reject(ctx context.Context, cause error) error {
	const maxStatusBytes = 2048
	s.Logger.Error("the Boskos config is rejected, and the last good one stays in force", zap.Error(cause))
	message := "the config is rejected: " + strings.ReplaceAll(cause.Error(), "\n", "; ")
	message = strings.ToValidUTF8(message[:min(len(message), maxStatusBytes)], "?")
	s.rejected.Store(true)
	defer s.valid.Set(0)
	pools, err := s.configuredPools()
	if err != nil {
		return err
	}
	return inParallel(pools, func(pool *v1.Pool) error {
		name := pool.GetMetadata().GetName()
		report := &v1.ReportPoolRequest{Name: name, ConfigError: message}
		return unlessGone(s.Sender.Send(ctx, s.Tenant, kinds.Pool, subjects.Report, report))
	})
}
