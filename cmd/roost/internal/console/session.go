package console

import (
	"context"
	"crypto/rand"
	"net/http"
	"strings"

	"google.golang.org/protobuf/types/known/durationpb"

	"github.com/roost/roost/commands/access"
	"github.com/roost/roost/commands/api/command"
	"github.com/roost/roost/commands/decide/token"
	"github.com/roost/roost/projections/views"
	"github.com/roost/roost/proto/apierr"
	"github.com/roost/roost/proto/kinds"
	v1 "github.com/roost/roost/proto/roost/v1"
	"github.com/roost/roost/proto/subjects"
)

// A token gets a ticket, which travels in a link and is exchanged, once, for a session. The
// page sends that as a header. It is no cookie, which every port of the host would get.
const (
	sessionPath   = "/v1/console/session"
	sessionPrefix = "roost_session_"
)

func (c *Console) invite(ctx context.Context) (*v1.ConsoleCredential, error) {
	caller := access.From(ctx)
	if err := checkViewer(caller); err != nil {
		return nil, err
	}
	secret, ref := rand.Text(), kinds.Token.Ref("", "console-"+strings.ToLower(rand.Text()[:10]))
	var made v1.TokenReply
	err := c.Sender.Call(ctx, ref, subjects.Invite,
		&v1.InviteTokenRequest{Name: ref.Name, Hash: c.Gate.SessionHash(secret), Ttl: durationpb.New(c.LinkTTL), ActsFor: caller.Reference()}, &made)
	return &v1.ConsoleCredential{Secret: secret, ExpireTime: made.GetToken().GetStatus().GetExpireTime()}, err
}

func (c *Console) redeem(ctx context.Context, ticket string) (*v1.ConsoleCredential, error) {
	// It may just have been made through another server.
	if err := c.Store.Current(ctx); err != nil {
		return nil, err
	}
	var found *v1.Token
	hash := c.Gate.SessionHash(ticket)
	if err := c.Store.Read(func(s views.State) { found = s.TokenWithHash(hash) }); err != nil {
		return nil, err
	}
	if found == nil {
		return nil, token.ErrSpent
	}
	secret, ref := sessionPrefix+rand.Text(), kinds.RefOf(found)
	var made v1.TokenReply
	err := c.Sender.Call(ctx, ref, subjects.Redeem,
		&v1.RedeemTokenRequest{Name: ref.Name, TicketHash: hash, SessionHash: c.Gate.SessionHash(secret), Ttl: durationpb.New(c.SessionTTL)}, &made)
	return &v1.ConsoleCredential{Secret: secret, ExpireTime: made.GetToken().GetStatus().GetExpireTime()}, err
}

// authenticate serves a session's request with the rights of the token that opened it, for as long as both are valid.
func (c *Console) authenticate(w http.ResponseWriter, r *http.Request, secret string, next http.Handler) {
	session, err := c.Gate.AdmitSession(r.Context(), secret)
	if err != nil {
		reply(w, r, nil, err)
		return
	}
	if r.URL.Path == sessionPath && r.Method == http.MethodDelete {
		reply(w, r, &v1.ConsoleCredential{}, c.Sender.Send(r.Context(), "", kinds.Token, subjects.Revoke, &v1.RevokeTokenRequest{Name: session.Name}))
		return
	}
	ctx, cancel := context.WithCancel(access.With(r.Context(), session.Caller))
	defer cancel()
	own, opener := context.AfterFunc(session.Valid, cancel), context.AfterFunc(session.OpenerValid, cancel)
	defer own()
	defer opener()
	next.ServeHTTP(w, r.WithContext(ctx))
}

// forSessions lets through only what the page does, so that a session can neither bring a program nor make a token.
func (c *Console) forSessions(api http.Handler) http.Handler {
	mux := http.NewServeMux()
	for _, path := range []string{"console/", "watch", "tenants/{tenant}/{kinds}/{name}/logs", "tenants/{tenant}/applications/{name}/components"} {
		mux.Handle("GET /v1/"+path, api)
	}
	for _, kind := range kinds.All() {
		if kind == kinds.Secret || kind == kinds.Token {
			continue
		}
		list := kind.Plural()
		if mux.Handle("GET /v1/"+list, api); !kind.Global() {
			list = "tenants/{tenant}/" + list
			mux.Handle("GET /v1/"+list, api)
		}
		mux.Handle("GET /v1/"+list+"/{name}", api)
		mux.Handle("GET /v1/"+list+"/{name}/"+string(subjects.History), api)
	}
	for _, verb := range []subjects.Verb{subjects.Resume, subjects.Pause, subjects.Suspend, subjects.Fork} {
		mux.Handle("POST "+command.HTTPRoot+"{tenant}/actor/"+string(verb), api)
	}
	mux.HandleFunc("/", refuseSession)
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		// An escaped slash is part of a name here, and to the API a way to another route.
		if strings.Count(r.URL.Path, "/") != strings.Count(r.URL.EscapedPath(), "/") {
			refuseSession(w, r)
			return
		}
		mux.ServeHTTP(w, r)
	})
}

func refuseSession(w http.ResponseWriter, r *http.Request) {
	reply(w, r, nil, apierr.New(v1.Error_PERMISSION_DENIED, "a session of the console may only look, and resume, pause, suspend and fork actors"))
}
