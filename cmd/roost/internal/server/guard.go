package server

import (
	"context"
	"net"
	"net/http"
	"strings"

	"github.com/roost/roost/commands/access"
	"github.com/roost/roost/commands/api/respond"
	"github.com/roost/roost/proto/apierr"
	"github.com/roost/roost/proto/codec"
	"github.com/roost/roost/proto/kinds"
	v1 "github.com/roost/roost/proto/roost/v1"
	"github.com/roost/roost/proto/subjects"
)

type connKey struct{}

func withConn(ctx context.Context, conn net.Conn) context.Context {
	return context.WithValue(ctx, connKey{}, conn)
}

// identify gives a request its caller, if it has a valid token, and hangs up when that ends.
// It refuses only a token that it cannot judge now: each door asks the rule for itself.
func (s *server) identify(tokenOf func(*http.Request) string, next http.Handler) http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		token := strings.TrimSpace(tokenOf(r))
		if token == "" {
			next.ServeHTTP(w, r)
			return
		}
		pass, err := s.gate.Admit(r.Context(), token)
		if apierr.Code(err) == v1.Error_UNAVAILABLE {
			respond.Failure(codec.JSON, err).ToHTTP(w)
			return
		}
		if conn, ok := r.Context().Value(connKey{}).(net.Conn); ok && err == nil {
			defer context.AfterFunc(pass.Valid, func() { _ = conn.Close() })() // which also ends a WebSocket
		}
		next.ServeHTTP(w, r.WithContext(access.With(r.Context(), pass.Caller)))
	})
}

func bearerToken(r *http.Request) string {
	if scheme, token, _ := strings.Cut(r.Header.Get("Authorization"), " "); strings.EqualFold(scheme, "Bearer") {
		return token
	}
	return ""
}

func routerToken(r *http.Request) string { return r.Header.Get(subjects.HeaderToken) }

func basicToken(r *http.Request) string {
	_, password, _ := r.BasicAuth()
	return password
}

func isKnown(r *http.Request) bool { return access.From(r.Context()).Known() }

// guard answers the requests that are not welcome with UNAUTHENTICATED.
func guard(welcome func(*http.Request) bool, next http.Handler) http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if welcome(r) {
			next.ServeHTTP(w, r)
			return
		}
		w.Header().Set("WWW-Authenticate", "Bearer")
		respond.Failure(codec.JSON, apierr.New(v1.Error_UNAUTHENTICATED,
			"send a valid token as `Authorization: Bearer TOKEN`, not one that has expired or was revoked; the admin's is the server's $ROOST_TOKEN, or in <data-dir>/admin.token")).ToHTTP(w)
	})
}

func (s *server) forOperators(next http.HandlerFunc) http.HandlerFunc {
	return func(w http.ResponseWriter, r *http.Request) {
		if err := access.Check(s.store, access.From(r.Context()), access.Operate, kinds.Ref{}); err != nil {
			respond.Failure(codec.JSON, err).ToHTTP(w)
			return
		}
		next(w, r)
	}
}
