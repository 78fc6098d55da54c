package server

import (
	"crypto/sha256"
	"crypto/subtle"
	"fmt"
	"net/http"
	"strings"

	"github.com/roost/roost/commands"
	"github.com/roost/roost/proto/apierr"
	"github.com/roost/roost/proto/codec"
	"github.com/roost/roost/proto/names"
	"github.com/roost/roost/proto/respond"
	v1 "github.com/roost/roost/proto/roost/v1"
)

// credential is a token and whom it stands for.
type credential struct {
	principal commands.Principal
	token     string
	// source says where the token is, for the log.
	source string
	hash   [sha256.Size]byte
}

func adminCredential(settings Settings) (credential, error) {
	c := credential{principal: "admin", token: settings.Token, source: "$ROOST_TOKEN"}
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
	c.hash = credentialOf(c.token).hash
	return c, nil
}

func credentialOf(token string) credential {
	return credential{token: token, hash: sha256.Sum256([]byte(token))}
}

func (c credential) matches(token string) bool {
	hash := sha256.Sum256([]byte(token))
	return subtle.ConstantTimeCompare(hash[:], c.hash[:]) == 1
}

// guard lets through the requests that bear the token.
func (c credential) guard(next http.Handler) http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		scheme, token, _ := strings.Cut(r.Header.Get("Authorization"), " ")
		if strings.EqualFold(scheme, "Bearer") && c.matches(strings.TrimSpace(token)) {
			next.ServeHTTP(w, r)
			return
		}
		w.Header().Set("WWW-Authenticate", "Bearer")
		respond.Failure(codec.JSON, apierr.New(v1.Error_UNAUTHENTICATED,
			"send a valid token as `Authorization: Bearer TOKEN`; the admin's is the server's $ROOST_TOKEN, or in <data-dir>/admin.token")).ToHTTP(w)
	})
}
