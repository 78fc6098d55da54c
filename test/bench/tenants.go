package main

import (
	"context"
	"fmt"
	"time"

	"golang.org/x/sync/errgroup"
	"google.golang.org/protobuf/types/known/durationpb"

	"github.com/roost/roost/commands/client"
	v1 "github.com/roost/roost/proto/roost/v1"
	"github.com/roost/roost/test/internal/harness"
)

const tenantClients = 32

// benchTenants shows whether a create gets slower as tenants accumulate. The last tenth takes turns
// with the first tenth on a second server, so that a slow minute of the machine slows both.
func (o options) benchTenants(ctx context.Context, _ *harness.Server, full *client.Client) error {
	const turns = 10
	perTurn := max(1, o.tenants/10/turns)
	timed := perTurn * turns
	if _, err := createTenants(ctx, full, timed, o.tenants-timed); err != nil {
		return err
	}
	return o.withServer(ctx, "few-tenants", func(ctx context.Context, _ *harness.Server, empty *client.Client) error {
		var took [2]time.Duration
		for turn := range turns {
			for i, c := range []*client.Client{empty, full} {
				duration, err := createTenants(ctx, c, turn*perTurn, perTurn)
				if err != nil {
					return err
				}
				took[i] += duration
			}
		}
		first, last := float64(timed)/took[0].Seconds(), float64(timed)/took[1].Seconds()
		fmt.Printf("\nLocal tenants: tenant.create until READY, %d clients\n", tenantClients)
		fmt.Printf("the first %d: %.0f a second; the last %d of %d: %.0f a second; ratio %.2f\n", timed, first, timed, max(o.tenants, timed), last, last/first)
		return nil
	})
}

func createTenants(ctx context.Context, c *client.Client, from, count int) (time.Duration, error) {
	creates, ctx := errgroup.WithContext(ctx)
	creates.SetLimit(tenantClients)
	began := time.Now()
	for i := range count {
		creates.Go(func() error {
			_, err := c.CreateTenant(ctx, &v1.CreateTenantRequest{Metadata: &v1.Metadata{Name: fmt.Sprint("t", from+i)}, Wait: durationpb.New(harness.Timeout)})
			return err
		})
	}
	err := creates.Wait()
	return time.Since(began), err
}
