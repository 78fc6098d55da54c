package server

import (
	"cmp"
	"context"
	"errors"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/spf13/pflag"
	"go.uber.org/zap"

	"github.com/roost/roost/events"
	"github.com/roost/roost/proto/syntax/quantity"
)

// ArchiveSettings say when commits move from the stream to the snapshot store.
type ArchiveSettings struct {
	policy     events.ArchivePolicy
	streamSize string
	interval   time.Duration
}

func (a *ArchiveSettings) bind(flags *pflag.FlagSet) {
	flags.DurationVar(&a.policy.Age, "archive-after", 24*time.Hour,
		"how old commits must be to move from the log's stream to the snapshot store")
	flags.StringVar(&a.streamSize, "log-stream-size", "1Gi",
		"size of the log's stream past which its oldest commits move, whatever their age")
	flags.DurationVar(&a.interval, "archive-interval", time.Minute, "how often the writer looks for commits to move")
}

func (a *ArchiveSettings) check(errs *flagErrors) {
	bytes, err := quantity.Bytes(a.streamSize)
	a.policy.StreamBytes = uint64(bytes)
	if bytes == 0 {
		errs.add("log-stream-size", cmp.Or(err, errors.New("must be more than 0")))
	}
}

// archive moves old commits to the snapshot store. It runs on the leader, until ctx ends.
func (s *server) archive(ctx context.Context) error {
	archived := prometheus.NewGauge(prometheus.GaugeOpts{
		Name: "roost_log_archived_commits",
		Help: "Commits that have left the stream. Only the writer's server has it.",
	})
	failing := prometheus.NewGauge(prometheus.GaugeOpts{
		Name: "roost_log_archive_failing",
		Help: "1 if the last try to archive the log failed.",
	})
	for _, gauge := range []prometheus.Gauge{archived, failing} {
		s.metrics.MustRegister(gauge)
		defer s.metrics.Unregister(gauge)
	}
	for tick := time.Tick(s.settings.Archive.interval); ; {
		switch through, err := s.archiveOnce(ctx); {
		case err == nil:
			archived.Set(float64(through))
			failing.Set(0)
		case ctx.Err() == nil:
			failing.Set(1)
			s.logger.Warn("the log could not be archived, so its stream grows", zap.Error(err))
		}
		select {
		case <-ctx.Done():
			return nil
		case <-tick:
		}
	}
}

func (s *server) archiveOnce(ctx context.Context) (uint64, error) {
	if err := s.checkStore(ctx); err != nil {
		return 0, err
	}
	return s.storage.log.Archive(ctx, s.settings.Archive.policy, s.store.Now())
}
