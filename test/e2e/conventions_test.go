package e2e_test

import (
	"crypto/rsa"
	"encoding/base64"
	"fmt"
	"math/big"
	"net/http"
	"strings"
	"testing"

	"github.com/golang-jwt/jwt/v5"
	"github.com/nats-io/nats.go/micro"

	"github.com/roost/roost/test/internal/harness"
)

func TestANATSErrorHasTheHeadersOfAService(t *testing.T) {
	s := serve(t)
	reply, err := s.connect().Request("roost.cmd.default.actor.resume", []byte(`{"name":"nobody"}`), harness.Timeout)
	must(t, err)
	equal(t, reply.Header.Get(micro.ErrorCodeHeader)+" "+reply.Header.Get(micro.ErrorHeader), "404 NOT_FOUND")
}

// checkRSAToken verifies one as a stranger would.
func checkRSAToken(t *testing.T, a selfCaller) {
	t.Helper()
	key := doc(a.s.fetch(http.MethodGet, a.s.HTTPURL+"/.well-known/jwks.json", "").body.at("keys.1"))
	number := func(member string) *big.Int {
		digits, err := base64.RawURLEncoding.DecodeString(key.at(member))
		must(t, err)
		return new(big.Int).SetBytes(digits)
	}
	_, err := jwt.Parse(a.ok("POST", "/self/token", `{"audience":"billing","algorithm":"RS256"}`).at("token"), func(token *jwt.Token) (any, error) {
		equal(t, fmt.Sprint(token.Header["kid"]), key.at("kid"))
		return &rsa.PublicKey{N: number("n"), E: int(number("e").Int64())}, nil
	}, jwt.WithValidMethods([]string{"RS256"}), jwt.WithAudience("billing"))
	must(t, err)
}

// A superuser's session stands for autovacuum: the provisioner may end neither.
func TestAPostgresDeleteOutlastsASessionThatItMayNotEnd(t *testing.T) {
	pg, root := startPostgres(t)
	s := servePostgres(t, pg.Addr)
	s.succeeds("tenant create one --provisioner pg")
	equal(t, runSQL(t, root, "SELECT bool_or(admin_option) FROM pg_auth_members WHERE member = 'provisioner'::regrole"), "t")
	database := runSQL(t, root, "SELECT datname FROM pg_database WHERE datname LIKE 'roost%'")
	other := connectSQL(t, strings.TrimSuffix(pg.URL, "postgres")+database)
	s.do("_.tenant.delete", `{"name":"one"}`)
	await(t, "the forced drop to be refused", func() bool { return strings.Contains(pg.Log(), "to terminate") })
	must(t, other.Close(t.Context()))
	await(t, "the database to go", func() bool { return runSQL(t, root, countMade) == "0 roles, 0 databases" })
	if strings.Contains(pg.Log(), "TO CURRENT_USER") {
		t.Fatal("a grant names no user")
	}
}
