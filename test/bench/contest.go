package main

import (
	"context"
	"fmt"
	"math/rand/v2"
	"slices"
	"time"

	"github.com/prometheus/procfs"

	"github.com/roost/roost/test/bench/internal/load"
	"github.com/roost/roost/test/internal/harness"
)

// contender is a server with a way to put load on it.
type contender struct {
	name string
	pids []int
	// server is set if it is Roost.
	server *harness.Server
	run    func(context.Context, load.Job) (load.Round, error)
}

// standing is the medians of a contender's rounds.
type standing struct {
	load.Round
	// cpu is the servers' time for each operation in microseconds, with what they put off until after the round.
	cpu float64
}

// contest has the contenders take turns, so that a slow minute of the machine slows them all. It prints a row for each.
func (o options) contest(ctx context.Context, job load.Job, contenders ...contender) ([]standing, error) {
	job.Duration = o.duration
	rounds := make([][]standing, len(contenders))
	for range o.rounds {
		// In a new order each time, so that none always follows the same other.
		for _, i := range rand.Perm(len(contenders)) {
			c := contenders[i]
			before := cpuTime(c.pids)
			round, err := c.run(ctx, job)
			if err != nil {
				return nil, fmt.Errorf("%s, %s: %w", c.name, job.Work, err)
			}
			rounds[i] = append(rounds[i], standing{round, (o.rest(c.pids) - before) * 1e6 / float64(round.Done)})
		}
	}
	standings := make([]standing, len(contenders))
	for i, own := range rounds {
		if err := o.profile(ctx, contenders[i], job); err != nil {
			return nil, err
		}
		s := &standings[i]
		s.Rate, s.cpu = medianBy(own, func(s standing) float64 { return s.Rate }), medianBy(own, func(s standing) float64 { return s.cpu })
		s.P50, s.P99 = medianBy(own, func(s standing) float64 { return s.P50 }), medianBy(own, func(s standing) float64 { return s.P99 })
		fmt.Printf("%-12s %7d %11d  %-22s %9.0f %7.2f %7.2f %7.0f %8.2f\n",
			job.Work, job.Clients, job.Connections, contenders[i].name, s.Rate, s.P50, s.P99, s.cpu, s.Rate/standings[0].Rate)
	}
	return standings, nil
}

func (o options) printContest(title string) {
	fmt.Printf("\n%s; medians of %d rounds of %s\n%-12s %7s %11s  %-22s %9s %7s %7s %7s %8s\n",
		title, o.rounds, o.duration, "work", "clients", "connections", "server", "per s", "p50 ms", "p99 ms", "CPU µs", "to first")
}

func medianBy[T any](rounds []T, figure func(T) float64) float64 {
	figures := make([]float64, len(rounds))
	for i, round := range rounds {
		figures[i] = figure(round)
	}
	slices.Sort(figures)
	return figures[len(figures)/2]
}

// rest waits until servers have done what they put off, such as a compaction, which would slow the
// next contender. It gives up after two rounds' time, and returns their CPU time.
func (o options) rest(pids []int) float64 {
	const look, quiet = 100 * time.Millisecond, 0.015
	last := cpuTime(pids)
	for giveUp := time.Now().Add(2 * o.duration); ; {
		time.Sleep(look)
		now := cpuTime(pids)
		if now-last < quiet || time.Now().After(giveUp) {
			return now
		}
		last = now
	}
}

// cpuTime is in seconds, and 0 where there is no /proc.
func cpuTime(pids []int) (seconds float64) {
	for _, pid := range pids {
		if proc, err := procfs.NewProc(pid); err == nil {
			stat, _ := proc.Stat()
			seconds += stat.CPUTime()
		}
	}
	return seconds
}
