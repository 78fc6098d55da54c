package server

import (
	"context"
	"crypto/sha256"
	"crypto/subtle"
	"fmt"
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
	"github.com/roost/roost/proto/syntax/names"
)

type connKey struct{}

func withConn(ctx context.Context, conn net.Conn) context.Context {
	return context.WithValue(ctx, connKey{}, conn)
}

// identify puts the caller in a request's context, if its token is valid, and closes the connection when that token ends.
// It refuses a request only if the token cannot be checked just now. Each handler does its own authorization.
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

// requireToken answers a request with UNAUTHENTICATED unless it is authenticated.
func requireToken(authenticated func(*http.Request) bool, next http.Handler) http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if authenticated(r) {
			next.ServeHTTP(w, r)
			return
		}
		w.Header().Set("WWW-Authenticate", "Bearer")
		respond.Failure(codec.JSON, apierr.New(v1.Error_UNAUTHENTICATED,
			"send a valid token as `Authorization: Bearer TOKEN`, not one that has expired or was revoked; "+
				"the admin's is the server's $ROOST_TOKEN, or in <data-dir>/admin.token")).ToHTTP(w)
	})
}

// forOperators refuses callers who lack the right to operate the server.
func (s *server) forOperators(next http.HandlerFunc) http.HandlerFunc {
	return func(w http.ResponseWriter, r *http.Request) {
		if err := access.Check(s.store, access.From(r.Context()), access.Operate, kinds.Ref{}); err != nil {
			respond.Failure(codec.JSON, err).ToHTTP(w)
			return
		}
		next(w, r)
	}
}

// credential is a token that the log does not hold.
type credential struct {
	token string
	// source says where the token is, for the log.
	source string
	hash   [sha256.Size]byte
}

// adminCredential takes $ROOST_TOKEN, or else derives the token from the cluster's secret, or else keeps one in the data directory.
func adminCredential(settings Settings) (credential, error) {
	c := credential{token: settings.Token, source: "$ROOST_TOKEN"}
	if c.token == "" && settings.Cluster.On() {
		c.token, c.source = settings.Cluster.Secret.AdminToken(), settings.DataDir.TokenFile()
		return c, settings.DataDir.SetToken(c.token)
	}
	if c.token == "" {
		var err error
		if c.token, err = settings.DataDir.EnsureToken(); err != nil {
			return c, fmt.Errorf("get the admin token: %w", err)
		}
		c.source = settings.DataDir.TokenFile()
	}
	if !names.IsPrintableASCII(c.token) {
		return c, fmt.Errorf("the token in %s must be one line of printable ASCII, or no HTTP header could carry it", c.source)
	}
	return c, nil
}

func credentialOf(token string) credential {
	return credential{token: token, hash: sha256.Sum256([]byte(token))}
}

func (c credential) matches(token string) bool {
	hash := sha256.Sum256([]byte(strings.TrimSpace(token)))
	return subtle.ConstantTimeCompare(hash[:], c.hash[:]) == 1
}
