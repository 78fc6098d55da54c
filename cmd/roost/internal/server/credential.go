package server

import (
	"crypto/sha256"
	"crypto/subtle"
	"fmt"
	"strings"

	"github.com/roost/roost/proto/syntax/names"
)

// credential is a token that the log does not hold.
type credential struct {
	token string
	// source says where the token is, for the log.
	source string
	hash   [sha256.Size]byte
}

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
