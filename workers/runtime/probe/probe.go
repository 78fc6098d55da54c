// Package probe runs the health probes of a program on a worker, on their schedules, and sums their results up in a
// health status.
package probe

import (
	"cmp"
	"context"
	"crypto/x509"
	"net"
	"slices"
	"strings"
	"sync"
	"time"

	"google.golang.org/protobuf/types/known/timestamppb"

	v1 "github.com/roost/roost/proto/roost/v1"
	"github.com/roost/roost/proto/sys/waits"
)

const (
	defaultInterval = 10 * time.Second
	defaultTimeout  = 10 * time.Second
	// MaxQuoted is how much of a body or of a program's output a reason holds.
	MaxQuoted = 10 << 10
	// A new reason for the same outcome counts as a change only after this long, and
	// then after twice as long each time, since a body may hold the time of day.
	firstReasonGap = 15 * time.Second
)

// Target is the program that is probed.
type Target interface {
	// Expand resolves a template.
	Expand(text string) (string, error)
	// MainAddress is host:port.
	MainAddress() (string, error)
	// Dial connects to an address as the program has it.
	Dial(ctx context.Context, network, address string) (net.Conn, error)
	// Redact hides the program's secrets.
	Redact(text string) string
	// Roots are the certificates that an HTTP probe trusts. Nil means the system's.
	Roots() *x509.CertPool
	// Check runs the program of the probe with that index, until it exits or ctx ends.
	Check(ctx context.Context, index int, spec *v1.ExecutableSpec) (v1.ProbeResult_Outcome, string)
}

// Config is what a monitor works with.
type Config struct {
	Probes []*v1.HealthProbe
	Target Target
	// Known are the results that an earlier monitor of the same program reported.
	Known []*v1.ProbeResult
	// Eager tries each probe often until its first success, since a request waits for that.
	Eager bool
}

// Monitor runs the probes of one program.
type Monitor struct {
	config  Config
	cancel  context.CancelFunc
	active  sync.WaitGroup
	changed chan struct{}

	mu sync.Mutex
	// results has nil for a probe without one. They are never changed in place.
	results []*v1.ProbeResult
}

// Start begins the probes. The caller must stop them.
func Start(config Config) *Monitor {
	ctx, cancel := context.WithCancel(context.Background())
	m := &Monitor{config: config, cancel: cancel, changed: make(chan struct{}, 1), results: make([]*v1.ProbeResult, len(config.Probes))}
	for i, probe := range config.Probes {
		at := slices.IndexFunc(config.Known, func(result *v1.ProbeResult) bool { return result.GetProbeName() == probe.GetName() })
		if at >= 0 {
			m.results[i] = config.Known[at]
		}
		m.active.Go(func() { m.run(ctx, i, m.results[i]) })
	}
	return m
}

// Stop returns once no probe runs any more.
func (m *Monitor) Stop() {
	m.cancel()
	m.active.Wait()
}

// Changed gets a value after Results has changed.
func (m *Monitor) Changed() <-chan struct{} { return m.changed }

// Results returns each probe's last result and the health status. A probe without a result counts as not yet a
// success.
func (m *Monitor) Results() *v1.ProbeResults {
	m.mu.Lock()
	defer m.mu.Unlock()
	all := &v1.ProbeResults{HealthStatus: v1.Health_HEALTHY}
	for _, result := range m.results {
		if result != nil {
			all.Results = append(all.Results, result)
		}
		if result.GetOutcome() == v1.ProbeResult_FAILURE {
			all.HealthStatus = v1.Health_UNHEALTHY
		} else if result.GetOutcome() != v1.ProbeResult_SUCCESS && all.GetHealthStatus() == v1.Health_HEALTHY {
			all.HealthStatus = v1.Health_CAUTION
		}
	}
	return all
}

func (m *Monitor) run(ctx context.Context, index int, last *v1.ProbeResult) {
	probe := m.config.Probes[index]
	schedule, try := probe.GetSchedule(), newCheck(m.config.Target, index, probe)
	began, delay := time.Now(), schedule.GetInitialDelay().AsDuration()
	reasonGap, eager := firstReasonGap, m.config.Eager
	for last.GetOutcome() != v1.ProbeResult_SUCCESS || schedule.GetKind() != v1.ProbeSchedule_UNTIL_SUCCESS {
		if waits.Sleep(ctx, delay) != nil {
			return
		}
		result := attempt(ctx, probe, try)
		result.Reason = m.config.Target.Redact(result.GetReason())
		if ctx.Err() != nil {
			return
		}
		if result.GetOutcome() != last.GetOutcome() {
			last, reasonGap = m.publish(index, result), firstReasonGap
		} else if result.GetReason() != last.GetReason() && (eager || time.Since(last.GetTimestamp().AsTime()) >= reasonGap) {
			last, reasonGap = m.publish(index, result), 2*reasonGap
		}
		delay = cmp.Or(schedule.GetInterval().AsDuration(), defaultInterval)
		eager = eager && result.GetOutcome() != v1.ProbeResult_SUCCESS
		if eager {
			delay = min(delay, eagerDelay(time.Since(began)))
		}
	}
}

// eagerDelay is a tenth of the time so far: a quick program is found quickly, and a slow one costs little.
func eagerDelay(elapsed time.Duration) time.Duration {
	const shortest, longest = 250 * time.Microsecond, 100 * time.Millisecond
	return min(max(elapsed/10, shortest), longest)
}

func attempt(ctx context.Context, probe *v1.HealthProbe, try check) *v1.ProbeResult {
	timeout := cmp.Or(probe.GetSchedule().GetTimeout().AsDuration(), defaultTimeout)
	ctx, cancel := context.WithTimeout(ctx, timeout)
	defer cancel()
	outcome, reason := try(ctx)
	if deadline, _ := ctx.Deadline(); outcome != v1.ProbeResult_SUCCESS && !time.Now().Before(deadline) {
		outcome, reason = v1.ProbeResult_FAILURE, "no answer within "+timeout.String()
	}
	const maxReasonBytes = MaxQuoted + 1024
	return &v1.ProbeResult{
		ProbeName: probe.GetName(), Outcome: outcome, Timestamp: timestamppb.New(time.Now().Truncate(time.Microsecond)),
		Reason: strings.ToValidUTF8(reason[:min(len(reason), maxReasonBytes)], "?"),
	}
}

func (m *Monitor) publish(index int, result *v1.ProbeResult) *v1.ProbeResult {
	m.mu.Lock()
	m.results[index] = result
	m.mu.Unlock()
	select {
	case m.changed <- struct{}{}:
	default:
	}
	return result
}
