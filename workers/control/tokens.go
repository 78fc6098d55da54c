package control

import (
	"context"
	"sync"
	"time"

	"github.com/roost/roost/projections"
	"github.com/roost/roost/projections/views"
	"github.com/roost/roost/proto/kinds"
	v1 "github.com/roost/roost/proto/roost/v1"
	"github.com/roost/roost/proto/subjects"
)

func tenantDeleted(event projections.Applied) bool {
	return event.Ref.Kind == kinds.Tenant && event.Deleted
}

// RunTokens marks the tokens whose time is over, and revokes those of deleted tenants, until ctx ends.
func (e Env) RunTokens(ctx context.Context) error {
	var deleted sync.Map // names of tenants, or "" for any
	deleted.Store("", true)
	return e.repeat(ctx, func(event projections.Applied) bool {
		if tenantDeleted(event) {
			deleted.Store(event.Ref.Name, true)
		}
		return tenantDeleted(event) || event.Type == "TokenCreated"
	}, func(ctx context.Context) (next time.Time, err error) {
		for key := range deleted.Range {
			deleted.Delete(key)
			name, _ := key.(string)
			if err := e.revokeOrphans(ctx, name); err != nil {
				deleted.Store(key, true)
				return next, err
			}
		}
		timers, err := e.Store.Timers(kinds.Token, maxSteps)
		for i := 0; i < len(timers) && err == nil && !timers[i].Due.After(e.Store.Now()); i++ {
			err = e.expireToken(ctx, timers[i].Ref)
		}
		if len(timers) > 0 {
			next = timers[0].Due
		}
		return next, err
	})
}

func (e Env) revokeOrphans(ctx context.Context, tenant string) error {
	var orphans []kinds.Ref
	err := e.Store.Read(func(s views.State) {
		for _, ref := range s.TokensOf(tenant) {
			if token := s.Token(ref.Name); s.Tenant(token.GetSpec().GetTenant()).GetMetadata().GetUid() != token.GetStatus().GetTenantUid() {
				orphans = append(orphans, ref)
			}
		}
	})
	for i := 0; i < len(orphans) && err == nil; i++ {
		err = e.expireToken(ctx, orphans[i])
	}
	return err
}

func (e Env) expireToken(ctx context.Context, ref kinds.Ref) error {
	return e.Sender.Send(ctx, "", kinds.Token, subjects.Expire, &v1.ExpireTokenRequest{Name: ref.Name})
}
