package control

import (
	"context"
	"sync"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/roost/roost/projections"
	"github.com/roost/roost/projections/views"
	"github.com/roost/roost/proto/kinds"
	v1 "github.com/roost/roost/proto/roost/v1"
	"github.com/roost/roost/proto/subjects"
)

func tenantDeleted(event projections.Applied) bool {
	return event.Ref.Kind == kinds.Tenant && event.Deleted
}

// RunTokens expires the tokens whose time is over, and revokes those of deleted tenants, until ctx ends.
func (e Env) RunTokens(ctx context.Context) error {
	loops, ctx := errgroup.WithContext(ctx)
	loops.Go(func() error { return e.runTimers(ctx, tokenTimers) })
	loops.Go(func() error { return e.runTokenRevoker(ctx) })
	return loops.Wait()
}

func (e Env) runTokenRevoker(ctx context.Context) error {
	// deleted has the names of the tenants whose tokens are yet to be checked. The empty name
	// stands for all, since a tenant may have been deleted just before this term.
	var deleted sync.Map
	deleted.Store("", true)
	return runPasses(ctx, e.Store, e.Logger, func(event projections.Applied) bool {
		if !tenantDeleted(event) {
			return false
		}
		deleted.Store(event.Ref.Name, true)
		return true
	}, func(ctx context.Context) (time.Time, error) {
		for key := range deleted.Range {
			deleted.Delete(key)
			name, _ := key.(string)
			if err := e.revokeOrphans(ctx, name); err != nil {
				deleted.Store(key, true)
				return time.Time{}, err
			}
		}
		return time.Time{}, nil
	})
}

// revokeOrphans compares uids, since another tenant may have taken the name.
func (e Env) revokeOrphans(ctx context.Context, tenant string) error {
	var orphans []kinds.Ref
	err := e.Store.Read(func(s views.State) {
		for _, ref := range s.TokensOf(tenant) {
			token := s.Token(ref.Name)
			if s.Tenant(token.GetSpec().GetTenant()).GetMetadata().GetUid() != token.GetStatus().GetTenantUid() {
				orphans = append(orphans, ref)
			}
		}
	})
	for i := 0; i < len(orphans) && err == nil; i++ {
		err = e.Sender.Send(ctx, "", kinds.Token, subjects.Expire, &v1.ExpireTokenRequest{Name: orphans[i].Name})
	}
	return err
}
