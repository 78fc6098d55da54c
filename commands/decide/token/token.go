// Package token decides the commands of tokens, and of the console's tickets and sessions, which are tokens too.
package token

import (
	"regexp"
	"time"

	"github.com/roost/roost/commands/decision"
	"github.com/roost/roost/commands/decision/rules"
	"github.com/roost/roost/projections/views"
	"github.com/roost/roost/proto/apierr"
	"github.com/roost/roost/proto/codec"
	"github.com/roost/roost/proto/kinds"
	v1 "github.com/roost/roost/proto/roost/v1"
	"github.com/roost/roost/proto/subjects"
	"github.com/roost/roost/proto/syntax/names"
)

const (
	maxNames = 256
	maxTTL   = 100 * 365 * 24 * time.Hour
)

// Verbs returns the commands of tokens.
func Verbs() []decision.Verb {
	return []decision.Verb{
		decision.Rules[*v1.CreateTokenRequest]{Validate: validateCreate, Decide: create}.Named(subjects.Create),
		decision.Rules[*v1.RevokeTokenRequest]{Decide: revoke}.Named(subjects.Revoke),
		decision.Rules[*v1.ExpireTokenRequest]{Internal: true, Decide: expire}.Named(subjects.Expire),
		decision.Rules[*v1.InviteTokenRequest]{Internal: true, Decide: invite}.Named(subjects.Invite),
		decision.Rules[*v1.RedeemTokenRequest]{Internal: true, Decide: redeem}.Named(subjects.Redeem),
	}
}

var (
	hashPattern = regexp.MustCompile(`^sha256:[0-9a-f]{64}$`)
	namedKinds  = map[v1.TokenSpec_Scope]kinds.Kind{
		v1.TokenSpec_CALL: kinds.Actor, v1.TokenSpec_LEASE: kinds.Pool, v1.TokenSpec_WORKER: kinds.Worker,
	}
)

func validateCreate(request *v1.CreateTokenRequest, violations *apierr.Faults) {
	spec := request.GetSpec()
	scope := spec.GetScope()
	// Neither message quotes the hash, since a caller may have sent the token itself by mistake.
	if !hashPattern.MatchString(spec.GetHash()) {
		violations.Add("spec.hash", `must be "sha256:" and the lower-case hex digest of the token; the token itself is never sent`)
	} else if spec.GetHash() == v1.TokenHash("") {
		violations.Add("spec.hash", "is that of an empty token")
	}
	rules.CheckDuration("spec.ttl", spec.GetTtl(), time.Millisecond, maxTTL, violations)
	switch {
	case scope == v1.TokenSpec_SCOPE_UNSPECIFIED:
		violations.Add("spec.scope", "is required: READ, WRITE, CALL, LEASE or WORKER")
		return
	case scope == v1.TokenSpec_CONSOLE || spec.GetActsFor() != nil:
		violations.Add("spec.scope", "CONSOLE and actsFor are for the sessions that `roost ui` opens")
		return
	case scope != v1.TokenSpec_WORKER:
		violations.Check("spec.tenant", names.Check(spec.GetTenant()))
	case spec.GetTenant() != "":
		violations.Add("spec.tenant", "must be empty for WORKER; spec.tenants limits a worker to tenants")
	}
	switch tenants := spec.GetTenants(); {
	case len(tenants) > 0 && scope != v1.TokenSpec_WORKER:
		violations.Add("spec.tenants", "is only for WORKER; %s has spec.tenant", scope)
	case len(tenants) > maxNames:
		violations.Add("spec.tenants", "must name at most %d tenants", maxNames)
	default:
		for i, name := range tenants {
			violations.Check(codec.IndexPath("spec.tenants", i), names.Check(name))
		}
	}
	switch kind, given := namedKinds[scope], spec.GetNames(); {
	case kind == "" && len(given) > 0:
		violations.Add("spec.names", "must be empty, since %s is for a whole tenant", scope)
	case kind != "" && (len(given) == 0 || len(given) > maxNames):
		violations.Add("spec.names", "must name from 1 to %d %s", maxNames, kind.Plural())
	default:
		for i, name := range given {
			violations.Check(codec.IndexPath("spec.names", i), kind.CheckName(name))
		}
	}
}

func create(state views.State, stamp decision.Stamp, request *v1.CreateTokenRequest) (decision.Outcome, error) {
	spec, metadata := request.GetSpec(), request.GetMetadata()
	created := &v1.TokenCreated{Labels: metadata.GetLabels(), Annotations: metadata.GetAnnotations(), Spec: spec}
	if name := spec.GetTenant(); name != "" {
		created.TenantUid = state.Tenant(name).GetMetadata().GetUid()
		if created.GetTenantUid() == "" {
			return decision.Outcome{}, apierr.About("spec.tenant", rules.RequireReady(name, nil))
		}
	}
	for i, name := range spec.GetTenants() {
		tenant := state.Tenant(name)
		if tenant == nil {
			return decision.Outcome{}, apierr.About(codec.IndexPath("spec.tenants", i), rules.RequireReady(name, nil))
		}
		created.TenantUids = append(created.TenantUids, tenant.GetMetadata().GetUid())
	}
	if state.Token(stamp.Ref.Name) != nil {
		return decision.Outcome{}, stamp.Ref.AlreadyExists()
	}
	if twin := state.TokenWithHash(spec.GetHash()); twin != nil {
		return decision.Outcome{}, apierr.Precondition("%s has that hash already; make a new token", kinds.RefOf(twin))
	}
	if ttl := spec.GetTtl(); ttl != nil {
		created.ExpireTime = after(stamp, ttl)
	}
	return stamp.Record(created), nil
}

func revoke(state views.State, stamp decision.Stamp, _ *v1.RevokeTokenRequest) (decision.Outcome, error) {
	if state.Token(stamp.Ref.Name) == nil {
		return decision.Outcome{}, stamp.Ref.NotFound()
	}
	return stamp.Record(&v1.TokenRevoked{}), nil
}

// expire records that a token's time is over, or that its tenant is gone. It only tidies up: the API already refuses such a
// token.
func expire(state views.State, stamp decision.Stamp, _ *v1.ExpireTokenRequest) (decision.Outcome, error) {
	token := state.Token(stamp.Ref.Name)
	switch status, tenant := token.GetStatus(), token.GetSpec().GetTenant(); {
	case tenant != "" && state.Tenant(tenant).GetMetadata().GetUid() != status.GetTenantUid():
		return stamp.Record(&v1.TokenRevoked{}), nil
	case status.GetState() == v1.Token_ACTIVE && status.GetExpireTime() != nil && !stamp.Time.Before(status.GetExpireTime().AsTime()):
		if token.GetSpec().GetScope() == v1.TokenSpec_CONSOLE {
			return stamp.Record(&v1.TokenRevoked{}), nil // no person would delete an expired session
		}
		return stamp.Record(&v1.TokenExpired{}), nil
	}
	return decision.Outcome{}, nil
}
