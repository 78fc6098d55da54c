package main

import (
	"fmt"
	"time"

	"github.com/roost/roost/test/bench/internal/load"
)

// latencies are sorted by percentile.
type latencies []time.Duration

// percentile is in milliseconds.
func (l latencies) percentile(p int) float64 { return load.Percentile(l, p) }

func (l *latencies) time(work func() error) error {
	began := time.Now()
	err := work()
	*l = append(*l, time.Since(began))
	return err
}

const rowFormat = "%-36s %7.2f %7.2f %7.2f\n"

func (l latencies) print(name string) {
	fmt.Printf(rowFormat, name, l.percentile(50), l.percentile(95), l.percentile(99))
}

func printHeading(title string) {
	fmt.Printf("\n%s\n%-36s %7s %7s %7s\n", title, "", "p50 ms", "p95 ms", "p99 ms")
}

func printComparison(name string, l latencies, baselineName string, baseline latencies) {
	l.print(name)
	baseline.print(baselineName)
	ratio := func(p int) float64 { return l.percentile(p) / baseline.percentile(p) }
	fmt.Printf(rowFormat, "ratio", ratio(50), ratio(95), ratio(99))
}
