package keys

import (
	"crypto/ecdsa"
	"crypto/elliptic"
	"crypto/hkdf"
	"crypto/sha256"
	"fmt"
)

// SigningName is that of the key which signs identity tokens with ES256. No uid is like it.
const SigningName = "identity"

// SigningKey returns the key that signs identity tokens, and makes it, durably, the first time.
func (r *Ring) SigningKey() (*ecdsa.PrivateKey, error) {
	if err := r.ensure(SigningName); err != nil {
		return nil, fmt.Errorf("the signing key cannot be made: %w", err)
	}
	_, seed, err := r.load(SigningName)
	// One string in four billion is no key of the curve.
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
