package token

import (
	"slices"
	"time"

	"google.golang.org/protobuf/types/known/durationpb"
	"google.golang.org/protobuf/types/known/timestamppb"

	"github.com/roost/roost/commands/decision"
	"github.com/roost/roost/commands/decision/rules"
	"github.com/roost/roost/projections/views"
	"github.com/roost/roost/proto/apierr"
	"github.com/roost/roost/proto/kinds"
	v1 "github.com/roost/roost/proto/roost/v1"
)

const (
	// maxSessions bounds one token's tickets and sessions. The oldest makes room, once it is minSessionAge old.
	maxSessions   = 32
	minSessionAge = time.Minute
)

func after(stamp decision.Stamp, ttl *durationpb.Duration) *timestamppb.Timestamp {
	return timestamppb.New(stamp.Time.Add(ttl.AsDuration().Truncate(time.Microsecond)))
}

// invite makes a ticket for the console. At a limit it revokes the oldest ticket or session to make room.
func invite(state views.State, stamp decision.Stamp, request *v1.InviteTokenRequest) (decision.Outcome, error) {
	if state.Token(stamp.Ref.Name) != nil {
		return decision.Outcome{}, stamp.Ref.AlreadyExists()
	}
	// The tenant is nil for the admin.
	tenant := state.Tenant(state.Token(request.GetActsFor().GetName()).GetSpec().GetTenant())
	var outcome decision.Outcome
	if oldest, full := sessionToReplace(state, tenant, request.GetActsFor()); full != nil {
		if stamp.Time.Sub(createTime(oldest)) < minSessionAge {
			return decision.Outcome{}, full
		}
		outcome = outcome.And(kinds.RefOf(oldest), &v1.TokenRevoked{})
	}
	return outcome.And(stamp.Ref, &v1.TokenCreated{
		Spec:       &v1.TokenSpec{Scope: v1.TokenSpec_CONSOLE, Hash: request.GetHash(), ActsFor: request.GetActsFor()},
		ExpireTime: after(stamp, request.GetTtl()),
		TenantUid:  tenant.GetMetadata().GetUid(),
	}), nil
}

// sessionToReplace returns nil, nil if there is room for another session. Otherwise it returns the oldest of those
// that fill the opener's limit or its tenant's quota, and the refusal in case that one is too young to be revoked.
func sessionToReplace(state views.State, tenant *v1.Tenant, opener *v1.TokenReference) (*v1.Token, error) {
	if sessions := state.SessionsOf(opener); len(sessions) >= maxSessions {
		oldest := slices.MinFunc(sessions, func(a, b *v1.Token) int { return createTime(a).Compare(createTime(b)) })
		return oldest, apierr.New(v1.Error_RESOURCE_EXHAUSTED,
			"this token has opened the console %d times within %s; try again then", maxSessions, minSessionAge)
	}
	if tenant == nil {
		return nil, nil
	}
	uid := tenant.GetMetadata().GetUid()
	if err := rules.SessionQuota.Check(tenant, 1, func(string) int { return state.CountSessions(uid) }); err != nil {
		return state.OldestSession(uid), err
	}
	return nil, nil
}

func createTime(token *v1.Token) time.Time { return token.GetMetadata().GetCreateTime().AsTime() }

// ErrSpent is the answer to a ticket that has been used, has expired or never existed.
var ErrSpent = apierr.New(v1.Error_UNAUTHENTICATED, "this link has been used already, or has expired; run `roost ui` for a new one")

// redeem turns a ticket into a session. It replaces the hash, so a ticket works once, whichever server it is sent to.
func redeem(state views.State, stamp decision.Stamp, request *v1.RedeemTokenRequest) (decision.Outcome, error) {
	ticket := state.Token(stamp.Ref.Name)
	spec, status := ticket.GetSpec(), ticket.GetStatus()
	if spec.GetScope() != v1.TokenSpec_CONSOLE || spec.GetHash() != request.GetTicketHash() ||
		status.GetRedeemed() || !stamp.Time.Before(status.GetExpireTime().AsTime()) {
		return decision.Outcome{}, ErrSpent
	}
	return stamp.Record(&v1.TokenRedeemed{Hash: request.GetSessionHash(), ExpireTime: after(stamp, request.GetTtl())}), nil
}
