package server

import (
	"context"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/promauto"
	"go.uber.org/zap"
	"google.golang.org/protobuf/types/known/durationpb"
	"google.golang.org/protobuf/types/known/timestamppb"

	v1 "github.com/roost/roost/proto/roost/v1"
	"github.com/roost/roost/proto/sys/clock"
	"github.com/roost/roost/proto/sys/waits"
)

// clockCheckInterval bounds how late an idle server notices a jump, or that its machine has slept.
const clockCheckInterval = time.Second

// startClock goes on from the last run's clock if the machine has not booted since, so a restart
// does not take a wrong wall clock for time that has passed.
func (s *server) startClock(ctx context.Context) error {
	source, bootID := machineClock()
	saved, found := s.settings.DataDir.LoadClock(bootID)
	if found && saved.Uptime <= source().Uptime {
		s.clock = clock.Resume(source, saved)
	} else {
		s.clock, saved = clock.New(source), clock.State{}
	}
	promauto.With(s.metrics).NewGaugeFunc(
		prometheus.GaugeOpts{
			Name: "roost_clock_skew_seconds",
			Help: "How far the wall clock is ahead of log time, or behind if negative; 0 within a second.",
		},
		func() float64 { return s.clock.Read().Skew().Offset.Seconds() })
	s.background(ctx, func(ctx context.Context) error {
		s.watchClock(ctx, bootID, saved)
		return nil
	})
	return nil
}

// watchClock logs what happens to the wall clock, and saves the state for the next start, until ctx ends.
func (s *server) watchClock(ctx context.Context, bootID string, saved clock.State) {
	logged := clock.State{LastJump: saved.LastJump}
	for last := false; ; last = waits.Sleep(ctx, clockCheckInterval) != nil {
		state := s.clock.Read()
		s.logClock(logged, state)
		logged = state
		if needsSaving(saved, state) {
			saved = state
			if err := s.settings.DataDir.SaveClock(bootID, state); err != nil {
				s.logger.Warn("the clock's state cannot be saved for the next start", zap.Error(err))
			}
		}
		if last {
			return
		}
	}
}

func (s *server) logClock(before, state clock.State) {
	skew := state.Skew().Offset
	field := zap.Duration("skew", skew.Round(time.Second))
	switch wasSkewed := before.Skew().Offset != 0; {
	case !state.LastJump.At.Equal(before.LastJump.At):
		s.logger.Warn("the wall clock has jumped; log time goes on steadily",
			zap.Duration("by", state.LastJump.By.Round(time.Second)), field)
	case skew != 0 && !wasSkewed:
		s.logger.Warn("the wall clock differs from log time, which goes on steadily", field)
	case skew == 0 && wasSkewed:
		s.logger.Info("the wall clock and log time agree again")
	}
}

// needsSaving reports whether a clock that resumed from saved would differ from the running one.
func needsSaving(saved, state clock.State) bool {
	skew := state.Skew().Offset
	return saved.Time.IsZero() || !state.LastJump.At.Equal(saved.LastJump.At) ||
		(skew-saved.Skew().Offset).Abs() > clock.Tolerance ||
		skew != 0 && state.SettlingSince-saved.SettlingSince > time.Minute
}

func (s *server) clockStatus() *v1.ClockStatus {
	state := s.clock.Read()
	status := &v1.ClockStatus{Time: timestamppb.New(state.Time.Truncate(time.Microsecond))}
	if skew := state.Skew().Offset; skew != 0 {
		status.Skew = durationpb.New(skew.Round(time.Millisecond))
	}
	if jump := state.LastJump; jump.By != 0 {
		status.LastJump = durationpb.New(jump.By.Round(time.Millisecond))
		status.LastJumpTime = timestamppb.New(jump.At.Truncate(time.Microsecond))
	}
	return status
}
