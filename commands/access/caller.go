// Package access holds the one rule of who may do what, which every endpoint applies, and the
// authentication that turns a token into a caller.
package access

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/roost/roost/projections/views"
	"github.com/roost/roost/proto/apierr"
	"github.com/roost/roost/proto/kinds"
	v1 "github.com/roost/roost/proto/roost/v1"
)

// Caller is who has sent a request. The zero value may do nothing.
type Caller struct {
	admin bool
	token *v1.Token
}

// Admin may do everything.
func Admin() Caller { return Caller{admin: true} }

// ForToken is the caller who has shown a token.
func ForToken(token *v1.Token) Caller { return Caller{token: token} }

// IsAdmin reports whether no rule binds the caller.
func (c Caller) IsAdmin() bool { return c.admin }

// Known reports whether the caller has shown a valid token.
func (c Caller) Known() bool { return c.admin || c.token != nil }

// Tenant is empty for the admin and for workers.
func (c Caller) Tenant() string { return c.token.GetSpec().GetTenant() }

// Principal is the caller's name in events.
func (c Caller) Principal() string {
	if c.admin {
		return "admin"
	}
	return "token:" + c.token.GetMetadata().GetName()
}

// Token is nil for the admin.
func (c Caller) Token() *v1.Token { return c.token }

// TokenUID tells a token from an earlier one of its name. It is empty for the admin.
func (c Caller) TokenUID() string { return c.token.GetMetadata().GetUid() }

type callerKey struct{}

// With returns a context for the requests of a caller.
func With(ctx context.Context, c Caller) context.Context {
	return context.WithValue(ctx, callerKey{}, c)
}

// From returns the zero value if nobody was authenticated.
func From(ctx context.Context) Caller {
	c, _ := ctx.Value(callerKey{}).(Caller)
	return c
}

// Action is what a caller wants with an object.
type Action string

// The actions, as a refusal words them.
const (
	// Read takes a ref without a name for a list, and without a kind too for changes.
	Read   Action = "read"
	Change Action = "change"
	// Call is a request through the router, and Attach the use of a terminal.
	Call   Action = "call"
	Attach Action = "attach to"
	// Enter is to run a command in an actor, or to copy files into or out of it.
	Enter Action = "look inside"
	// Lease is to acquire from a pool, or to acquire, renew or release one of its items.
	Lease Action = "lease"
	// Join is to connect as a worker, Work to do what a worker that has joined does, and serve to do that for a tenant.
	Join  Action = "work as"
	Work  Action = "act as"
	serve Action = "work for"
	// Operate is for metrics, profiles and checks of the server. It has no object.
	Operate Action = "operate"
)

// ErrUnknown answers a caller without a valid token.
var ErrUnknown = apierr.New(v1.Error_UNAUTHENTICATED, "the token is unknown, has expired or was revoked")

// May returns nil, UNAUTHENTICATED or PERMISSION_DENIED. A refusal never tells whether the object exists.
func (c Caller) May(state views.State, action Action, ref kinds.Ref) error {
	switch {
	case c.admin:
		return nil
	case !isValid(state, c.token, time.Time{}):
		return ErrUnknown
	case !c.allows(state, action, ref):
		return c.refusal(action, ref)
	case action == Attach:
		return c.checkTerminal(state, ref)
	case action == Enter:
		return c.checkEntry(state, ref)
	case action == Work:
		return c.checkWorker(state, ref)
	}
	return nil
}

// isValid reports whether a token still exists, is active, has not expired, and has the tenant that it was made for.
func isValid(state views.State, token *v1.Token, now time.Time) bool {
	if token == nil {
		return false
	}
	current, tenant := state.Token(token.GetMetadata().GetName()), token.GetSpec().GetTenant()
	status := current.GetStatus()
	return current.GetMetadata().GetUid() == token.GetMetadata().GetUid() &&
		status.GetState() == v1.Token_ACTIVE && !expired(current, now) &&
		(tenant == "" || state.Tenant(tenant).GetMetadata().GetUid() == status.GetTenantUid())
}

func expired(token *v1.Token, now time.Time) bool {
	expiry := token.GetStatus().GetExpireTime()
	return expiry != nil && !now.Before(expiry.AsTime())
}

func (c Caller) allows(state views.State, action Action, ref kinds.Ref) bool {
	spec := c.token.GetSpec()
	own := ref.Tenant != "" && ref.Tenant == spec.GetTenant() && !ref.Kind.Global()
	named := func(kind kinds.Kind) bool { return ref.Kind == kind && slices.Contains(spec.GetNames(), ref.Name) }
	switch spec.GetScope() {
	case v1.TokenSpec_READ:
		return action == Read && (own || c.isAboutOwnTenant(state, ref))
	case v1.TokenSpec_WRITE:
		return own && action != Join && action != Work && action != Operate ||
			action == Read && c.isAboutOwnTenant(state, ref) ||
			action == Change && c.ownRollout(state, ref) != nil
	case v1.TokenSpec_CALL:
		return own && action == Call && named(kinds.Actor)
	case v1.TokenSpec_LEASE:
		pool := poolOf(state, ref)
		if !own || pool == "" || !slices.Contains(spec.GetNames(), pool) {
			return false
		}
		if ref.Kind == kinds.Actor {
			return action == Call
		}
		return action == Lease || action == Read
	case v1.TokenSpec_WORKER:
		return (action == Join || action == Work) && named(kinds.Worker)
	default:
		return false
	}
}

func (c Caller) isAboutOwnTenant(state views.State, ref kinds.Ref) bool {
	if ref.Kind == kinds.Operation && ref.Name != "" {
		return state.Operation(ref.Name).GetSpec().GetTenantUid() == c.token.GetStatus().GetTenantUid()
	}
	return ref.Kind == kinds.Tenant && ref.Name == c.Tenant()
}

// poolOf is empty for an object that belongs to no pool.
func poolOf(state views.State, ref kinds.Ref) string {
	switch {
	case ref.Name == "":
		return ""
	case ref.Kind == kinds.Pool:
		return ref.Name
	case ref.Kind == kinds.Item:
		return state.Item(ref.Tenant, ref.Name).GetSpec().GetPool()
	case ref.Kind == kinds.Actor:
		return state.Actor(ref.Tenant, ref.Name).GetMetadata().GetAnnotations()[v1.PoolLabel]
	}
	return ""
}

func (c Caller) refusal(action Action, ref kinds.Ref) error {
	object := ref.String()
	switch {
	case action == Operate:
		object = "the server"
	case ref.Name == "":
		object = "changes"
		if ref.Kind != "" {
			object = ref.Kind.Plural()
		}
		if ref.Tenant != "" {
			object += fmt.Sprintf(" in tenant %q", ref.Tenant)
		}
	}
	spec := c.token.GetSpec()
	scope := spec.GetScope().String()
	if names := spec.GetNames(); len(names) > 0 {
		scope += " of " + apierr.Clip(strings.Join(names, ", "))
	}
	if c.Tenant() != "" {
		scope += fmt.Sprintf(" in tenant %q", c.Tenant())
	}
	if c.limited() {
		scope += " for the tenants " + apierr.Clip(strings.Join(spec.GetTenants(), ", "))
	}
	return apierr.New(v1.Error_PERMISSION_DENIED, "%s may not %s %s; its scope is %s", kinds.RefOf(c.token), action, object, scope)
}

// SeesChanges reports whether the caller may follow all of its tenant's changes.
func (c Caller) SeesChanges() bool {
	scope := c.token.GetSpec().GetScope()
	return scope == v1.TokenSpec_READ || scope == v1.TokenSpec_WRITE
}
