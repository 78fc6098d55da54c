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

	"github.com/roost/roost/cmd/roost/internal/boskosfile"
	"github.com/roost/roost/commands"
	"github.com/roost/roost/projections"
	"github.com/roost/roost/proto/kinds"
	v1 "github.com/roost/roost/proto/roost/v1"
	"github.com/roost/roost/proto/subjects"
)

// Config is what a syncer works with. Either file may be empty, for none.
type Config struct {
	Tenant, ConfigFile, ImportFile string
	// Interval is how often the config is read.
	Interval time.Duration
	Store    *projections.Store
	Sender   commands.Sender
	Logger   *zap.Logger
	Metrics  prometheus.Registerer
}

// Syncer follows one config file.
type Syncer struct {
	Config
	valid prometheus.Gauge
	// applied is the reading that was last acted on.
	applied reading
	// good is the newest config that was in force, or nil if this run has seen none.
	good atomic.Pointer[boskosfile.Config]
	// rejected is set while the file is.
	rejected atomic.Bool
	// digest is that of the import, for the pools to remember.
	digest string
}

// reading is the file at one moment: its text, or why it cannot be read.
type reading struct {
	text, failure string
}

func (s *Syncer) read() reading {
	text, err := boskosfile.ReadConfigText(s.ConfigFile)
	if err != nil {
		return reading{failure: err.Error()}
	}
	return reading{text: string(text)}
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

// Start applies the import and then the config. A faulty config is an error only if no earlier one is in force.
func Start(ctx context.Context, config Config) (*Syncer, error) {
	s := &Syncer{Config: config}
	s.valid = promauto.With(config.Metrics).NewGauge(prometheus.GaugeOpts{Name: "roost_boskos_config_valid", Help: "0 while the Boskos config file is rejected, and the last good one is in force."})
	pools, err := s.configuredPools()
	if err != nil {
		return nil, err
	}
	s.applied = s.read()
	parsed, faulty := s.parse(s.applied)
	if faulty != nil && len(pools) == 0 {
		return nil, fmt.Errorf("--boskos-config: %w", faulty)
	}
	if s.ImportFile != "" {
		if err := s.importOnce(ctx, pools, faulty); err != nil {
			return nil, fmt.Errorf("--boskos-import: %w", err)
		}
	}
	if faulty != nil {
		return s, s.reject(ctx, faulty)
	}
	return s, s.accept(ctx, parsed)
}

// Run follows the file until ctx ends. It reads the file itself and not its directory's
// events, so that no way of replacing it, through any links, goes unseen.
func (s *Syncer) Run(ctx context.Context) error {
	var vacated atomic.Bool
	defer s.Store.Listen(func(event projections.Applied) {
		if event.Deleted && event.Ref.Tenant == s.Tenant && s.waitsFor(event.Object) {
			vacated.Store(true)
		}
	})()
	tick := time.NewTicker(s.Interval)
	defer tick.Stop()
	for previous := s.applied; ; {
		select {
		case <-ctx.Done():
			return nil
		case <-tick.C:
		}
		var err error
		// Two equal readings, so that a file which is being written is not taken for a shorter one.
		if now := s.read(); now != previous {
			previous = now
		} else if now != s.applied {
			err = s.reload(ctx, now)
		} else if vacated.Swap(false) {
			if err = s.revisit(ctx); err != nil {
				vacated.Store(true)
			}
		}
		if err != nil && ctx.Err() == nil {
			s.Logger.Warn("the Boskos config is not fully applied yet", zap.Duration("retry", s.Interval), zap.Error(err))
		}
	}
}

// waitsFor reports whether an object's deletion frees a name that the config may want: one that
// has moved to another type while it was leased, or one that made the config clash.
func (s *Syncer) waitsFor(deleted kinds.Object) bool {
	switch object := deleted.(type) {
	case *v1.Item:
		good := s.good.Load()
		return good != nil && good.ByName[object.GetMetadata().GetName()] != nil || s.rejected.Load() && !object.GetStatus().GetDynamic()
	case *v1.Pool:
		return s.rejected.Load()
	default:
		return false
	}
}

func (s *Syncer) revisit(ctx context.Context) error {
	if good := s.good.Load(); good != nil {
		if err := s.restock(ctx, good); err != nil {
			return err
		}
	}
	if s.rejected.Load() {
		return s.reload(ctx, s.applied)
	}
	return nil
}

func (s *Syncer) reload(ctx context.Context, now reading) error {
	config, err := s.parse(now)
	if err != nil {
		err = s.reject(ctx, err)
	} else {
		err = s.accept(ctx, config)
	}
	if s.applied = now; err != nil {
		s.applied = reading{failure: "it is applied in part"}
	}
	return err
}

func (s *Syncer) accept(ctx context.Context, config *boskosfile.Config) error {
	s.good.Store(config)
	s.rejected.Store(false)
	if err := s.apply(ctx, config); err != nil {
		return err
	}
	s.valid.Set(1)
	s.Logger.Info("applied the Boskos config", zap.String("file", s.ConfigFile), zap.Int("types", len(config.Types)), zap.Int("names", len(config.ByName)))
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
		return unlessGone(s.Sender.Send(ctx, s.Tenant, kinds.Pool, subjects.Report, &v1.ReportPoolRequest{Name: name, ConfigError: message}))
	})
}
