package e2e_test

import (
	"crypto/rand"
	"crypto/rsa"
	"crypto/x509"
	"encoding/pem"
	"fmt"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/golang-jwt/jwt/v5"
	"golang.org/x/text/encoding/unicode"
	"google.golang.org/grpc"
	"google.golang.org/grpc/credentials"

	"github.com/roost/roost/test/internal/ydbmock"
)

// exchanger trades an assertion that is signed with the key for a token.
func exchanger(key *rsa.PublicKey, token string) http.HandlerFunc {
	return func(w http.ResponseWriter, r *http.Request) {
		assertion, err := jwt.Parse(r.PostFormValue("subject_token"), func(*jwt.Token) (any, error) { return key, nil },
			jwt.WithValidMethods([]string{"RS256"}), jwt.WithIssuer("roost"), jwt.WithAudience("ydb"), jwt.WithExpirationRequired())
		if err != nil || assertion.Header["kid"] != "k1" || r.PostFormValue("grant_type") != "urn:ietf:params:oauth:grant-type:token-exchange" {
			http.Error(w, `{"error":"invalid_request"}`, http.StatusBadRequest)
			return
		}
		_, _ = fmt.Fprintf(w, `{"access_token":%q,"token_type":"Bearer","expires_in":60}`, token)
	}
}

func TestYDBCredentialsOverTLS(t *testing.T) {
	key, err := rsa.GenerateKey(rand.Reader, 2048)
	must(t, err)
	issuer := httptest.NewTLSServer(exchanger(&key.PublicKey, "secret-exchanged"))
	t.Cleanup(issuer.Close)
	cluster := serveCluster(t, &ydbmock.Cluster{Tickets: []string{"secret-session", "secret-token", "Bearer secret-exchanged"}, Password: "secret-pässword"},
		grpc.Creds(credentials.NewServerTLSFromCert(&issuer.TLS.Certificates[0])))

	// All as Windows saves them, and named relative to the configuration.
	dir := t.TempDir()
	save := func(name, text string) {
		saved, err := unicode.UTF16(unicode.LittleEndian, unicode.UseBOM).NewEncoder().String(strings.ReplaceAll(text+"\n", "\n", "\r\n"))
		must(t, err)
		must(t, os.WriteFile(filepath.Join(dir, name), []byte(saved), 0o600))
	}
	save("ca", string(pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: issuer.Certificate().Raw})))
	save("key", string(pem.EncodeToMemory(&pem.Block{Type: "RSA PRIVATE KEY", Bytes: x509.MarshalPKCS1PrivateKey(key)})))
	save("token", "secret-expired")
	save("password", "secret-pässword")
	save("config", strings.NewReplacer("ENDPOINT", "endpoint: 'grpcs://"+cluster.Addr+"'", "ISSUER", "endpoint: '"+issuer.URL+"', caFile: ca, privateKeyFile: key, keyID: k1, audience: ydb").Replace(`provisioners:
  token: {ydb: {ENDPOINT, caFile: ca, accessTokenFile: token}}
  static: {ydb: {ENDPOINT, caFile: ca, staticCredentials: {username: root, passwordFile: password}}}
  oauth: {ydb: {ENDPOINT, caFile: ca, oauth2TokenExchange: {ISSUER, issuer: roost}}}
  anonymous: {ydb: {ENDPOINT, caFile: ca}}
  wrong-password: {ydb: {ENDPOINT, caFile: ca, staticCredentials: {username: root, passwordFile: token}}}
  wrong-issuer: {ydb: {ENDPOINT, caFile: ca, oauth2TokenExchange: {ISSUER, issuer: other}}}
  untrusted: {ydb: {ENDPOINT, accessTokenFile: token}}`))
	s := serve(t, "--provisioners", filepath.Join(dir, "config"))

	create := func(name string) string { return "tenant create --units ssd=1 --provisioner " + name + " " + name }
	s.succeeds(create("static"))
	s.succeeds(create("oauth"))
	s.refuses(create("anonymous"), "FAILED", "Unauthenticated")
	s.refuses(create("wrong-password"), "FAILED", "log in: YDB answered UNAUTHORIZED")
	s.refuses(create("wrong-issuer"), "FAILED", "400 Bad Request invalid_request")
	s.refuses(create("token"), "FAILED", "the token (hidden) is not valid")
	save("token", "secret-token")
	s.succeeds("operation retry " + s.tenantStatus("token").at("operation"))
	s.succeeds(create("untrusted") + " --wait 0")
	s.awaitTenant("untrusted", "message", "certificate")

	s.stop()
	if len(s.filesWith("wrong-issuer")) == 0 {
		t.Fatal("the search finds nothing that is in the log")
	}
	for _, secret := range []string{"expired", "token", "pässword", "session", "exchanged"} {
		equal(t, len(s.filesWith("secret-"+secret))+strings.Count(s.Log(), "secret-"+secret), 0)
	}
}

func TestAFaultyProvisionersFileStopsTheStart(t *testing.T) {
	t.Parallel()
	s := newServer(t)
	for config, words := range map[string]string{
		"a: {ydb: {endpont: x}}":                 "line 2: field endpont is unknown",
		"a: {ydb: {endpoint: 'localhost:2135'}}": `provisioner "a": endpoint must be grpc://`,
		"a: {}":                                  "exactly one of ydb and postgres",
		"local: {ydb: {}}":                       "the built-in one's",
		"a: {postgres: {host: localhost, user: u, passwordKeyFile: missing}}": "missing: no such file",
	} {
		s.Flags = []string{"--provisioners", writeFile(t, "provisioners.yaml", "provisioners:\n  "+config)}
		contains(t, fmt.Sprint(s.Start(t.Context())), "--provisioners", words)
	}
}
