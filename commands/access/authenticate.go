package access

import (
	"context"
	"crypto/subtle"
	"errors"
	"sync"

	"github.com/roost/roost/projections"
	"github.com/roost/roost/projections/views"
	"github.com/roost/roost/proto/kinds"
	v1 "github.com/roost/roost/proto/roost/v1"
)

// Identity is a token that has been found valid.
type Identity struct {
	Caller
	// ID is the token's uid, and empty for the admin.
	ID string
	// Valid ends when the token expires or is revoked, or its tenant is deleted.
	Valid context.Context
}

// Authenticator turns tokens into callers, and tells when a token ends. It is safe for concurrent use.
type Authenticator struct {
	store     *projections.Store
	adminHash string

	mu sync.Mutex
	// open has the tokens that have been shown since the start, by uid.
	open map[string]openPass
	// verified has, by hash, those of them that were checked again after they were added.
	// No event can have been missed for these, so they need no look at the views.
	verified sync.Map
}

type openPass struct {
	Identity
	end context.CancelFunc
}

// NewAuthenticator returns one that follows the views until ctx ends.
func NewAuthenticator(ctx context.Context, store *projections.Store, adminToken string) *Authenticator {
	g := &Authenticator{store: store, adminHash: v1.TokenHash(adminToken), open: map[string]openPass{}}
	context.AfterFunc(ctx, store.Listen(g.observe))
	return g
}

// Admit returns ErrUnknown for a token that is not valid, and UNAVAILABLE if it cannot tell.
func (g *Authenticator) Admit(ctx context.Context, text string) (Identity, error) {
	// Only hashes are compared and looked up, so the time that this takes tells nothing of a token.
	hash := v1.TokenHash(text)
	if subtle.ConstantTimeCompare([]byte(hash), []byte(g.adminHash)) == 1 {
		return Identity{Caller: Admin(), Valid: context.Background()}, nil
	}
	return g.admitHash(ctx, hash)
}

func (g *Authenticator) admitHash(ctx context.Context, hash string) (Identity, error) {
	known, _ := g.verified.Load(hash)
	if pass, ok := known.(*Identity); ok && pass.Valid.Err() == nil && !g.expired(pass.token) {
		return *pass, nil
	}
	token, err := g.find(hash)
	if errors.Is(err, ErrUnknown) && g.store.Shared() {
		// It may just have been made through another server.
		if err = g.store.Current(ctx); err == nil {
			token, err = g.find(hash)
		}
	}
	if err != nil {
		return Identity{}, err
	}
	pass, first := g.passFor(token)
	if !first {
		return pass.Identity, nil
	}
	// A revocation just before the token was added to open would have been missed, so look again.
	if again, err := g.find(hash); err != nil || again.GetMetadata().GetUid() != pass.ID {
		pass.end()
		return Identity{}, ErrUnknown
	}
	g.verified.Store(hash, &pass.Identity)
	context.AfterFunc(pass.Valid, func() { g.verified.CompareAndDelete(hash, &pass.Identity) })
	return pass.Identity, nil
}

// expired spares a token without an expiry the look at the clock.
func (g *Authenticator) expired(token *v1.Token) bool {
	return token.GetStatus().GetExpireTime() != nil && expired(token, g.store.Now())
}

func (g *Authenticator) find(hash string) (token *v1.Token, _ error) {
	err := g.store.Read(func(s views.State) {
		token = s.TokenWithHash(hash)
		if !isValid(s, token, g.store.Now()) {
			token = nil
		}
	})
	if err == nil && token == nil {
		return nil, ErrUnknown
	}
	return token, err
}

func (g *Authenticator) passFor(token *v1.Token) (_ openPass, first bool) {
	uid := token.GetMetadata().GetUid()
	g.mu.Lock()
	defer g.mu.Unlock()
	if pass, known := g.open[uid]; known {
		return pass, false
	}
	pass := openPass{Identity: Identity{Caller: ForToken(token), ID: uid}}
	pass.Valid, pass.end = context.WithCancel(context.Background())
	if expiry := token.GetStatus().GetExpireTime(); expiry != nil {
		go func() {
			g.store.Clock().Wait(pass.Valid, expiry.AsTime(), nil)
			pass.end()
		}()
	}
	g.open[uid] = pass
	context.AfterFunc(pass.Valid, func() {
		g.mu.Lock()
		defer g.mu.Unlock()
		delete(g.open, uid)
	})
	return pass, true
}

// observe runs in the writer, so a token has ended before its revocation is answered.
func (g *Authenticator) observe(event projections.Applied) {
	if event.Ref.Kind != kinds.Token && (event.Ref.Kind != kinds.Tenant || !event.Deleted) || event.Type == "TokenCreated" {
		return
	}
	uid := event.Object.GetMetadata().GetUid()
	g.mu.Lock()
	defer g.mu.Unlock()
	for _, pass := range g.open {
		if pass.ID == uid || pass.token.GetStatus().GetTenantUid() == uid {
			pass.end()
		}
	}
}

// Check is May for an endpoint that is not reading the views already.
func Check(store *projections.Store, c Caller, action Action, ref kinds.Ref) (refusal error) {
	if c.admin {
		return nil
	}
	if err := store.Read(func(s views.State) { refusal = c.May(s, action, ref) }); err != nil {
		return err
	}
	return refusal
}
