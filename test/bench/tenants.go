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

// benchTenants shows whether a create gets slower as tenants accumulate.
func (o options) benchTenants(ctx context.Context, _ *harness.Server, c *client.Client) error {
	const parts, clients = 10, 32
	size := max(1, o.tenants/parts)
	fmt.Printf("Local tenants: tenant.create until READY, %d clients\n%9s %9s %6s\n", clients, "tenants", "per s", "ratio")
	var first float64
	for part := range parts {
		creates, ctx := errgroup.WithContext(ctx)
		creates.SetLimit(clients)
		began := time.Now()
		for i := range size {
			creates.Go(func() error {
				_, err := c.CreateTenant(ctx, &v1.CreateTenantRequest{Metadata: &v1.Metadata{Name: fmt.Sprint("t", part*size+i)}, Wait: durationpb.New(harness.Patience)})
				return err
			})
		}
		if err := creates.Wait(); err != nil {
			return err
		}
		rate := float64(size) / time.Since(began).Seconds()
		if part == 0 {
			first = rate
		}
		fmt.Printf("%9d %9.0f %6.2f\n", (part+1)*size, rate, rate/first)
	}
	fmt.Println()
	return nil
}
