package cluster

import (
	"bytes"
	"crypto/ed25519"
	"crypto/hmac"
	"crypto/sha256"
	"crypto/tls"
	"crypto/x509"
	"crypto/x509/pkix"
	"encoding/base32"
	"encoding/hex"
	"errors"
	"fmt"
	"math/big"
	"os"
	"time"

	"github.com/roost/roost/proto/codec"
)

const minSecretLength = 32

// Secret is what a cluster's servers share. All their keys are derived from it.
type Secret struct{ text []byte }

func readSecret(path string) (Secret, error) {
	const how = "make one with `openssl rand -hex 32`, and give every server the same"
	if path == "" {
		return Secret{}, errors.New("is needed; " + how)
	}
	text, err := os.ReadFile(path)
	if err != nil {
		return Secret{}, err
	}
	if text, err = codec.ToUTF8(text); err != nil {
		return Secret{}, fmt.Errorf("%s %w; %s", path, err, how)
	}
	text = bytes.TrimSpace(text)
	if len(text) < minSecretLength || bytes.ContainsAny(text, "\r\n") {
		return Secret{}, fmt.Errorf("%s must hold one line of %d characters or more; %s", path, minSecretLength, how)
	}
	return Secret{text}, nil
}

func (s Secret) derive(purpose string) []byte {
	mac := hmac.New(sha256.New, s.text)
	_, _ = mac.Write([]byte("roost cluster " + purpose))
	return mac.Sum(nil)
}

// ID tells the cluster from others. It is no secret.
func (s Secret) ID() string { return "roost-" + hex.EncodeToString(s.derive("id")[:6]) }

// AdminToken is the admin's, unless ROOST_TOKEN is set.
func (s Secret) AdminToken() string {
	return base32.StdEncoding.EncodeToString(s.derive("admin token")[:20])
}

// WrappingKey encrypts the tenants' keys.
func (s Secret) WrappingKey() []byte { return s.derive("wrapping key") }

// TLS serves and dials. Each end shows the one certificate that the secret gives, and trusts only that.
func (s Secret) TLS() (*tls.Config, error) {
	const name = "roost-cluster"
	key := ed25519.NewKeyFromSeed(s.derive("tls"))
	template := &x509.Certificate{
		SerialNumber: big.NewInt(1), Subject: pkix.Name{CommonName: name}, DNSNames: []string{name},
		NotBefore: time.Unix(0, 0), NotAfter: time.Date(9999, time.December, 31, 0, 0, 0, 0, time.UTC),
		IsCA: true, BasicConstraintsValid: true, KeyUsage: x509.KeyUsageCertSign | x509.KeyUsageDigitalSignature,
	}
	der, err := x509.CreateCertificate(nil, template, template, key.Public(), key)
	if err != nil {
		return nil, err
	}
	certificate, err := x509.ParseCertificate(der)
	if err != nil {
		return nil, err
	}
	trusted := x509.NewCertPool()
	trusted.AddCert(certificate)
	return &tls.Config{
		MinVersion: tls.VersionTLS13, Certificates: []tls.Certificate{{Certificate: [][]byte{der}, PrivateKey: key}},
		ServerName: name, RootCAs: trusted, ClientCAs: trusted, ClientAuth: tls.RequireAndVerifyClientCert,
	}, nil
}
