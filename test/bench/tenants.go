package main

import (
	"context"
	"fmt"
	"time"

	"google.golang.org/protobuf/types/known/durationpb"

	"github.com/roost/roost/commands/client"
	v1 "github.com/roost/roost/proto/roost/v1"
	"github.com/roost/roost/test/internal/harness"
)

func (o options) benchTenants(ctx context.Context, _ *harness.Server, c *client.Client) error {
	began := time.Now()
	for i := range o.tenants {
		request := &v1.CreateTenantRequest{Metadata: &v1.Metadata{Name: fmt.Sprint("t", i)}, Wait: durationpb.New(harness.Patience)}
		if _, err := c.CreateTenant(ctx, request); err != nil {
			return err
		}
	}
	fmt.Printf("\n%d tenants, one after another: %.0f a second\n", o.tenants, float64(o.tenants)/time.Since(began).Seconds())
	return nil
}
