package keys

import (
	"crypto/ecdsa"
	"crypto/elliptic"
	"crypto/hkdf"
	"crypto/rand"
	"crypto/rsa"
	"crypto/sha256"
	"crypto/x509"
	"errors"
	"fmt"
	"io/fs"
)

// SigningName is the name of the key which signs identity tokens with ES256. No tenant's uid can equal it.
const SigningName = "identity"

// SigningKey returns the key that signs identity tokens, and makes it, durably, the first time.
func (r *Ring) SigningKey() (*ecdsa.PrivateKey, error) {
	if err := r.ensure(SigningName); err != nil {
		return nil, fmt.Errorf("the signing key cannot be made: %w", err)
	}
	_, seed, err := r.load(SigningName)
	// About one scalar in four billion is not a valid key of the curve. Then the next is derived.
	for try := 0; err == nil; try++ {
		var scalar []byte
		if scalar, err = hkdf.Expand(sha256.New, seed, fmt.Sprint("roost identity ", try), keyBytes); err != nil {
			break
		}
		if key, unfit := ecdsa.ParseRawPrivateKey(elliptic.P256(), scalar); unfit == nil {
			return key, nil
		}
	}
	return nil, err
}

// RSASigningName is the name of the key which signs identity tokens with RS256. No tenant's uid can equal it.
const RSASigningName = SigningName + "-rsa"

// RSASigningKey makes the key, durably, the first time.
// It is stored whole, since no RSA key can be derived from a seed in a stable way.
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
