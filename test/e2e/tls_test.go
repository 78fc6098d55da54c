package e2e_test

import (
	"crypto/ecdsa"
	"crypto/elliptic"
	"crypto/rand"
	"crypto/tls"
	"crypto/x509"
	"crypto/x509/pkix"
	"encoding/pem"
	"net"
	"net/http"
	"os"
	"strings"
	"testing"
	"time"

	"github.com/nats-io/nats.go"

	"github.com/roost/roost/test/internal/harness"
)

// selfSigned returns a certificate for 127.0.0.1 and its key, as Windows would save them.
func selfSigned(t *testing.T, name string) (certificate, key string) {
	t.Helper()
	private, err := ecdsa.GenerateKey(elliptic.P256(), rand.Reader)
	must(t, err)
	template := &x509.Certificate{Subject: pkix.Name{CommonName: name}, NotAfter: time.Now().Add(time.Hour), IPAddresses: []net.IP{net.IPv4(127, 0, 0, 1)}}
	signed, err := x509.CreateCertificate(rand.Reader, template, template, &private.PublicKey, private)
	must(t, err)
	encoded, err := x509.MarshalPKCS8PrivateKey(private)
	must(t, err)
	saved := func(kind string, content []byte) string {
		return "\ufeff" + strings.ReplaceAll(string(pem.EncodeToMemory(&pem.Block{Type: kind, Bytes: content})), "\n", "\r\n")
	}
	return saved("CERTIFICATE", signed), saved("PRIVATE KEY", encoded)
}

// shownBy returns the name in the certificate that a listener shows, or an error's text.
func shownBy(t *testing.T, addr string) string {
	t.Helper()
	conn, err := (&tls.Dialer{Config: &tls.Config{InsecureSkipVerify: true}}).DialContext(t.Context(), "tcp", addr)
	secure, ok := conn.(*tls.Conn)
	if !ok {
		return err.Error()
	}
	defer func() { _ = conn.Close() }()
	return secure.ConnectionState().PeerCertificates[0].Subject.CommonName
}

func TestTLSOnEveryListener(t *testing.T) {
	t.Parallel()
	certificate, key := selfSigned(t, "first")
	certFile, keyFile := writeFile(t, "cert.pem", certificate), writeFile(t, "key.pem", key)
	r := newRanch(t, "resources:\n- {type: cats, state: free, names: [cat]}\n", "--tls-cert", certFile, "--tls-key", keyFile, "--slots", "0")
	s := r.server
	must(t, s.Start(t.Context()))
	for _, url := range []string{s.HTTPURL, s.RouterURL, r.url} {
		equal(t, shownBy(t, harness.Addr(url)), "first")
		equal(t, s.fetch(http.MethodGet, url+"/healthz", "").status == http.StatusOK, false)
	}
	if _, err := nats.Connect(s.NATSURL, nats.Token(s.Token), nats.Timeout(harness.Timeout)); err == nil || !strings.Contains(err.Error(), "x509") {
		t.Fatal("NATS did not ask for TLS:", err)
	}

	// A local CLI needs no setting. Another needs to be told whom to trust.
	token := strings.TrimSpace(s.cli("token", "create", "w", "--worker", "w").out)
	secure := func(url string) string { return "https://" + harness.Addr(url) }
	remote := []string{"ROOST_NATS_URL=tls://" + harness.Addr(s.NATSURL), "ROOST_HTTP_URL=" + secure(s.HTTPURL), "ROOST_ROUTER_URL=" + secure(s.RouterURL)}
	remote = append(remote, "ROOST_TOKEN="+strings.TrimSpace(s.cli("token", "create", "t", "--write").out))
	contains(t, s.run(remote, "", program("roost"), "actor", "list").err, "ROOST_CA_FILE")
	remote = append(remote, "ROOST_CA_FILE="+certFile)

	w := s.newWorker("w")
	w.Env = []string{"ROOST_HTTP_URL=" + secure(s.HTTPURL), "ROOST_CA_FILE=" + certFile, "ROOST_TOKEN=" + token}
	w.start()
	equal(t, shownBy(t, w.Addr), "")
	equal(t, s.cli("template", "create", "t", "--", program("guest")).code+s.cli("actor", "create", "a", "--template", "t").code, 0)
	equal(t, s.run(remote, "", program("roost"), "actor", "call", "a", "/count"), outcome{0, "1", ""})
	equal(t, s.run(remote, "", program("roost"), "actor", "suspend", "a").code, 0)
	equal(t, s.cli("actor", "call", "a", "/count"), outcome{0, "2", ""})
	equal(t, s.cli("run", "--", "echo", "hello"), outcome{0, "hello\n", ""})
	must(t, w.Stop())

	certificate, key = selfSigned(t, "renewed")
	must(t, os.WriteFile(certFile, []byte(certificate), 0o600))
	await(t, "half a renewal to be noticed", func() bool {
		equal(t, shownBy(t, harness.Addr(s.HTTPURL)), "first")
		return strings.Contains(s.Log(), "the last good certificate stays")
	})
	must(t, os.WriteFile(keyFile, []byte(key), 0o600))
	await(t, "the renewal", func() bool { return shownBy(t, harness.Addr(s.HTTPURL)) == "renewed" })
	equal(t, s.cli("actor", "get", "a").code, 0)
}

// No server here gets as far as listening.
func TestPlaintextBeyondLoopbackNeedsAFlag(t *testing.T) {
	s := serve(t)
	for _, flag := range []string{"--nats-addr", "--http-addr", "--router-addr", "--boskos-addr"} {
		refusal := s.cli("serve", flag, "0.0.0.0:0")
		equal(t, refusal.code, 2)
		contains(t, refusal.err, flag, "--tls-cert", "--allow-plaintext")
		contains(t, s.cli("serve", flag, "0.0.0.0:0", "--allow-plaintext").err, "is in use by another roost process")
	}
	contains(t, s.cli("worker", "run", "--name", "w", "--listen", ":0").err, "--allow-plaintext")
	contains(t, s.cli("serve", "--tls-cert", "cert.pem").err, "--tls-key")
}
