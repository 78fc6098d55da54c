package certs

import (
	"crypto/ed25519"
	"crypto/rand"
	"crypto/x509"
	"crypto/x509/pkix"
	"encoding/asn1"
	"encoding/pem"
	"errors"
	"os"
	"path/filepath"
	"strings"
	"testing"

	v1 "github.com/roost/roost/proto/roost/v1"
)

func attribute(last int, value string) pkix.AttributeTypeAndValue {
	return pkix.AttributeTypeAndValue{Type: asn1.ObjectIdentifier{2, 5, 4, last}, Value: value}
}

// Their hashes below are what `openssl x509 -subject_hash` prints.
var (
	spaced      = pkix.RDNSequence{{attribute(3, "Roost Test")}, {attribute(10, "  Acme   Größe Inc ")}}
	multivalued = pkix.RDNSequence{{attribute(6, "de")}, {attribute(11, "Zed"), attribute(3, "a")}}
)

func certificate(t *testing.T, subject pkix.RDNSequence) string {
	t.Helper()
	public, private, noKey := ed25519.GenerateKey(rand.Reader)
	raw, noSubject := asn1.Marshal(subject)
	der, err := x509.CreateCertificate(rand.Reader, &x509.Certificate{RawSubject: raw}, &x509.Certificate{RawSubject: raw}, public, private)
	if err := errors.Join(noKey, noSubject, err); err != nil {
		t.Fatal(err)
	}
	return string(pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: der}))
}

func TestTheFolderIsAsOpenSSLWantsIt(t *testing.T) {
	a, b, c := certificate(t, spaced), certificate(t, spaced), certificate(t, multivalued)
	folder := filepath.Join(t.TempDir(), "own")
	given := &v1.PemCertificates{ContinueOnError: true, Certificates: []*v1.PemCertificates_Certificate{
		{Thumbprint: "a", Contents: a},
		{Thumbprint: "key", Contents: strings.ReplaceAll(a, "CERTIFICATE", "PRIVATE KEY")},
		{Thumbprint: "b", Contents: "\ufeff" + strings.TrimSpace(strings.ReplaceAll(b, "\n", "\r\n"))},
		{Thumbprint: "../../out", Contents: a},
		{Thumbprint: "text", Contents: "hello"},
		{Thumbprint: "c", Contents: c},
	}}
	if skipped, err := Write(folder, given); err != nil || len(skipped) != 3 {
		t.Fatal(skipped, err)
	}
	for name, want := range map[string]string{"cert.pem": a + b + c, "certs/b.pem": b, "certs/2bca5eb6.0": a, "certs/2bca5eb6.1": b, "certs/ddfc58c1.0": c} {
		got, err := os.ReadFile(filepath.Join(folder, name))
		if info, _ := os.Stat(filepath.Join(folder, name)); err != nil || string(got) != want || info.Mode() != 0o600 {
			t.Errorf("%s: %v\n%s", name, err, got)
		}
	}
	if beside, _ := os.ReadDir(filepath.Dir(folder)); len(beside) != 1 {
		t.Errorf("beside the folder: %v", beside)
	}

	given.ContinueOnError = false
	if _, err := Write(folder, given); err == nil || !strings.Contains(err.Error(), `certificate "key": its first block is a "PRIVATE KEY"`) {
		t.Errorf("got %v", err)
	}
}
