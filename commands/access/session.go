package access

import (
	"context"
	"errors"

	"github.com/roost/roost/projections/views"
	v1 "github.com/roost/roost/proto/roost/v1"
)

// Session is a browser's, and acts for the token that opened it.
type Session struct {
	// Name is that of the session's own token.
	Name   string
	Caller Caller
	// It ends with either of these.
	Valid, OpenerValid context.Context
}

// SessionHash is what the log has of a ticket or a session. The admin's token is mixed
// in, so that such a text is no token for any other endpoint, and a new admin token ends all sessions.
func (g *Authenticator) SessionHash(text string) string { return v1.TokenHash(g.salted(text)) }

func (g *Authenticator) salted(text string) string { return text + "\x00" + g.adminHash }

// AdmitSession returns ErrUnknown for all but a session whose opener's token is still valid.
func (g *Authenticator) AdmitSession(ctx context.Context, text string) (Session, error) {
	token, err := g.find(g.SessionHash(text))
	if errors.Is(err, ErrUnknown) && g.store.Shared() {
		// It may just have been made through another server.
		if err = g.store.Current(ctx); err == nil {
			token, err = g.find(g.SessionHash(text))
		}
	}
	if err != nil {
		return Session{}, err
	}
	if !token.GetStatus().GetRedeemed() {
		return Session{}, ErrUnknown
	}
	own, err := g.Admit(ctx, g.salted(text))
	if err != nil {
		return Session{}, err
	}
	session := Session{Name: token.GetMetadata().GetName(), Caller: Admin(), Valid: own.Valid, OpenerValid: context.Background()}
	if opener := token.GetSpec().GetActsFor(); opener != nil {
		pass, err := g.admitNamed(ctx, opener)
		if err != nil {
			return Session{}, err
		}
		session.Caller, session.OpenerValid = pass.Caller, pass.Valid
	}
	return session, nil
}

func (g *Authenticator) admitNamed(ctx context.Context, named *v1.TokenReference) (Identity, error) {
	var hash string
	err := g.store.Read(func(s views.State) {
		if token := s.Token(named.GetName()); token.GetMetadata().GetUid() == named.GetUid() && isValid(s, token, g.store.Now()) {
			hash = token.GetSpec().GetHash()
		}
	})
	if err != nil {
		return Identity{}, err
	}
	return g.admitHash(ctx, hash)
}

// Reference names the caller's token. It is nil for the admin.
func (c Caller) Reference() *v1.TokenReference {
	if c.token == nil {
		return nil
	}
	return &v1.TokenReference{Name: c.token.GetMetadata().GetName(), Uid: c.TokenUID()}
}
