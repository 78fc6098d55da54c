package views

import (
	"google.golang.org/protobuf/proto"

	"github.com/roost/roost/proto/kinds"
	v1 "github.com/roost/roost/proto/roost/v1"
)

// Tokens is the fold of tokens.
func Tokens() Fold { return foldOf(newToken, updateToken, tokenKeys) }

// Token reads one token.
func (s State) Token(name string) *v1.Token { return get[*v1.Token](s, kinds.Token.Ref("", name)) }

// TokenWithHash returns nil if there is none.
func (s State) TokenWithHash(hash string) *v1.Token {
	for _, token := range indexedObjects[*v1.Token](s, kinds.Token, withHash(hash)) {
		return token
	}
	return nil
}

// TokensOf lists the tokens of the tenant with a name, and of earlier tenants of that name. For "" it lists those of all
// tenants.
func (s State) TokensOf(tenant string) []kinds.Ref { return s.Indexed(kinds.Token, inTenant(tenant)) }

// SessionsOf returns the console's tickets and sessions that act for a token or, for nil, for the admin.
func (s State) SessionsOf(token *v1.TokenReference) []*v1.Token {
	return indexedObjects[*v1.Token](s, kinds.Token, sessionOf(token))
}

// CountSessions counts the console's tickets and sessions that act for any token of the tenant with a uid.
func (s State) CountSessions(tenantUID string) int {
	return s.Count(kinds.Token, sessionsIn(tenantUID))
}

// OldestSession returns the first of them to be made, or nil.
func (s State) OldestSession(tenantUID string) *v1.Token {
	for _, token := range headObjects[*v1.Token](s, kinds.Token, sessionsIn(tenantUID), 1) {
		return token
	}
	return nil
}

func sessionsIn(tenantUID string) Key { return Key("sessions/" + tenantUID) }

func sessionOf(token *v1.TokenReference) Key { return Key("session/" + token.GetUid()) }

func withHash(hash string) Key { return Key("hash/" + hash) }

func newToken(e *v1.TokenCreated) *v1.Token {
	return &v1.Token{
		Metadata: &v1.Metadata{Labels: e.GetLabels(), Annotations: e.GetAnnotations()}, Spec: e.GetSpec(),
		Status: &v1.TokenStatus{
			State:      v1.Token_ACTIVE,
			ExpireTime: e.GetExpireTime(),
			TenantUid:  e.GetTenantUid(),
			TenantUids: e.GetTenantUids(),
		},
	}
}

func updateToken(token *v1.Token, event proto.Message) effect {
	switch e := event.(type) {
	case *v1.TokenRedeemed:
		token.Spec.Hash, token.Status.ExpireTime, token.Status.Redeemed = e.GetHash(), e.GetExpireTime(), true
		return updated
	case *v1.TokenExpired:
		token.Status.State = v1.Token_EXPIRED
		return updated
	case *v1.TokenRevoked:
		return deleted
	default:
		return illegal
	}
}

func tokenKeys(token *v1.Token) Keys {
	keys := Keys{Indexed: []Key{withHash(token.GetSpec().GetHash())}}
	if token.GetSpec().GetScope() == v1.TokenSpec_CONSOLE {
		keys.Indexed = append(keys.Indexed, sessionOf(token.GetSpec().GetActsFor()))
		if uid := token.GetStatus().GetTenantUid(); uid != "" {
			keys.Counted = append(keys.Counted, sessionsIn(uid))
			keys.Ordered = append(keys.Ordered, OrderedKey{sessionsIn(uid), createTimeScore(token)})
		}
	}
	if tenant := token.GetSpec().GetTenant(); tenant != "" {
		keys.Indexed = append(keys.Indexed, inTenant(tenant), inTenant(""))
	}
	if status := token.GetStatus(); status.GetState() == v1.Token_ACTIVE && status.GetExpireTime() != nil {
		keys.Indexed = append(keys.Indexed, dueAt(status.GetExpireTime()))
	}
	return keys
}
