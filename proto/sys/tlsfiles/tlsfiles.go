// Package tlsfiles makes TLS configurations from PEM files, however those were saved.
package tlsfiles

import (
	"bytes"
	"crypto/ed25519"
	"crypto/rand"
	"crypto/tls"
	"crypto/x509"
	"encoding/pem"
	"errors"
	"fmt"
	"os"
	"sync"
	"time"

	"github.com/roost/roost/proto/codec"
)

func read(path string) ([]byte, error) {
	text, err := os.ReadFile(path)
	if err != nil {
		return nil, err
	}
	if text, err = codec.ToUTF8(text); err != nil {
		return nil, fmt.Errorf("%s %w", path, err)
	}
	var plain []byte
	for line := range bytes.FieldsFuncSeq(text, func(r rune) bool { return r == '\r' || r == '\n' }) {
		plain = append(append(plain, bytes.TrimSpace(line)...), '\n')
	}
	return plain, nil
}

// rereadAfter is how long a renewed certificate may go unnoticed.
const rereadAfter = time.Second

// Serving reads its files again as they change. While they do not make a pair, the last good one stays, and warn is told.
func Serving(certFile, keyFile string, warn func(error)) (*tls.Config, error) {
	load := func() (*tls.Certificate, error) {
		chain, noChain := read(certFile)
		key, noKey := read(keyFile)
		if err := errors.Join(noChain, noKey); err != nil {
			return nil, err
		}
		pair, err := tls.X509KeyPair(chain, key)
		if err != nil {
			return nil, fmt.Errorf("%s and %s are not a certificate and its key, in PEM: %w", certFile, keyFile, err)
		}
		return &pair, nil
	}
	current, err := load()
	var mu sync.Mutex
	loaded := time.Now()
	return &tls.Config{MinVersion: tls.VersionTLS12, GetCertificate: func(*tls.ClientHelloInfo) (*tls.Certificate, error) {
		mu.Lock()
		defer mu.Unlock()
		if time.Since(loaded) >= rereadAfter {
			loaded = time.Now()
			if renewed, err := load(); err == nil {
				current = renewed
			} else {
				warn(err)
			}
		}
		return current, nil
	}}, err
}

// Trusting takes a file of certificate authorities, in place of the system's.
func Trusting(caFile string) (*tls.Config, error) {
	text, err := read(caFile)
	if err != nil {
		return nil, err
	}
	roots := x509.NewCertPool()
	if !roots.AppendCertsFromPEM(text) {
		return nil, fmt.Errorf("%s holds no certificate in PEM", caFile)
	}
	return &tls.Config{MinVersion: tls.VersionTLS12, RootCAs: roots}, nil
}

// Pinned trusts only the holder of a certificate's key, under any name.
func Pinned(certificate []byte) *tls.Config {
	return pinned(func() ([]byte, error) { return certificate, nil })
}

// PinnedFile trusts only the holder of the first certificate in a file, as that is at each connection.
func PinnedFile(certFile string) *tls.Config {
	return pinned(func() ([]byte, error) {
		text, err := read(certFile)
		for block, rest := pem.Decode(text); block != nil; block, rest = pem.Decode(rest) {
			if block.Type == "CERTIFICATE" {
				return block.Bytes, nil
			}
		}
		return nil, errors.Join(err, fmt.Errorf("%s holds no certificate", certFile))
	})
}

func pinned(expected func() ([]byte, error)) *tls.Config {
	// The usual check of names and authorities gives way to a stricter one.
	return &tls.Config{MinVersion: tls.VersionTLS12, InsecureSkipVerify: true, VerifyConnection: func(state tls.ConnectionState) error {
		certificate, err := expected()
		if err == nil && !bytes.Equal(state.PeerCertificates[0].Raw, certificate) {
			err = errors.New("it has another certificate than the one it announced")
		}
		return err
	}}
}

// Ephemeral serves a new certificate that nobody has signed, for peers that will pin it.
func Ephemeral() (config *tls.Config, certificate []byte, _ error) {
	public, private, err := ed25519.GenerateKey(nil)
	if err != nil {
		return nil, nil, err
	}
	template := &x509.Certificate{NotBefore: time.Now(), NotAfter: time.Now().AddDate(100, 0, 0)}
	certificate, err = x509.CreateCertificate(rand.Reader, template, template, public, private)
	return &tls.Config{MinVersion: tls.VersionTLS13, Certificates: []tls.Certificate{{Certificate: [][]byte{certificate}, PrivateKey: private}}}, certificate, err
}
