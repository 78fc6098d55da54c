// Package load is the one load generator for Roost and for its peers, so that both meet the same clients and keys.
package load

import (
	"cmp"
	"context"
	"slices"
	"time"

	"golang.org/x/sync/errgroup"
)

// Round is the outcome of one stretch of load. The latencies are in milliseconds.
type Round struct {
	Done           int
	Rate, P50, P99 float64
}

// Run has each client do one operation after another, until the time is up or one fails.
func Run(ctx context.Context, clients int, duration time.Duration, operation func(client int) error) (Round, error) {
	group, ctx := errgroup.WithContext(ctx)
	each, began := make([][]time.Duration, clients), time.Now()
	for client := range clients {
		group.Go(func() error {
			for now := time.Now(); len(each[client]) == 0 || now.Sub(began) < duration; now = time.Now() {
				if err := cmp.Or(ctx.Err(), operation(client)); err != nil {
					return err
				}
				each[client] = append(each[client], time.Since(now))
			}
			return nil
		})
	}
	if err := group.Wait(); err != nil {
		return Round{}, err
	}
	took, all := time.Since(began), slices.Concat(each...)
	return Round{Done: len(all), Rate: float64(len(all)) / took.Seconds(), P50: Percentile(all, 50), P99: Percentile(all, 99)}, nil
}

// Percentile sorts the times, and is in milliseconds.
func Percentile(times []time.Duration, p int) float64 {
	slices.Sort(times)
	return float64(times[(len(times)-1)*p/100]) / float64(time.Millisecond)
}
