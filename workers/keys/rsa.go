package keys

import (
	"crypto/rand"
	"crypto/rsa"
	"crypto/x509"
	"errors"
	"fmt"
	"io/fs"
)

// RSASigningName is that of the key which signs identity tokens with RS256. No uid is like it.
const RSASigningName = SigningName + "-rsa"

// RSASigningKey makes the key, durably, the first time. It is stored whole, since no RSA key can be derived from a seed in a stable way.
func (r *Ring) RSASigningKey() (*rsa.PrivateKey, error) {
	stored, err := r.vault.Load(RSASigningName)
	if errors.Is(err, fs.ErrNotExist) {
		if err := r.makeRSAKey(); err != nil {
			return nil, fmt.Errorf("the RSA signing key cannot be made: %w", err)
		}
		stored, err = r.vault.Load(RSASigningName) // another server may have been first
	}
	if err != nil {
		return nil, err
	}
	return x509.ParsePKCS1PrivateKey(stored)
}

func (r *Ring) makeRSAKey() error {
	const bits = 2048
	key, err := rsa.GenerateKey(rand.Reader, bits)
	if err != nil {
		return err
	}
	return r.Import(RSASigningName, x509.MarshalPKCS1PrivateKey(key))
}
