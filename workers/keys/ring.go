// Package keys keeps one key for each tenant, outside the log, and seals secrets with it.
// Erasing the key leaves what the log has of them unreadable. It also keeps the keys that sign
// identity tokens. It runs on a server.
package keys

import (
	"crypto/aes"
	"crypto/cipher"
	"crypto/hkdf"
	"crypto/hmac"
	"crypto/rand"
	"crypto/sha256"
	"errors"
	"fmt"
	"io/fs"
	"sync"

	"github.com/roost/roost/proto/apierr"
	v1 "github.com/roost/roost/proto/roost/v1"
)

// FormatVersion is the first byte of a sealed value. The nonce and the ciphertext follow.
const FormatVersion = 1

const keyBytes = 32

// Ring is a server's keys. A tenant's key is named for its uid.
type Ring struct {
	vault Vault
	// making serializes the calls of vault.Add.
	making sync.Mutex
}

// NewRing returns the ring in a vault.
func NewRing(vault Vault) *Ring { return &Ring{vault: vault} }

// Seal encrypts a secret, and first makes the tenant's key, durably, if it has none. The nonce is derived from
// the name and the value, so the same secret gives the same bytes, and different secrets never share a nonce.
func (r *Ring) Seal(tenantUID, name, value string) (*v1.SealedValue, error) {
	if err := r.ensure(tenantUID); err != nil {
		return nil, fmt.Errorf("the tenant's key cannot be made: %w", err)
	}
	aead, nonceKey, err := r.load(tenantUID)
	if err != nil {
		return nil, err
	}
	mac := hmac.New(sha256.New, nonceKey)
	_, _ = mac.Write([]byte(name + "\x00" + value))
	nonce := mac.Sum(nil)[:aead.NonceSize()]
	box := aead.Seal(append([]byte{FormatVersion}, nonce...), nonce, []byte(value), []byte(name))
	return &v1.SealedValue{TenantUid: tenantUID, Box: box}, nil
}

// Open decrypts a secret. It returns DATA_LOSS if the key is gone, or is not the one that sealed the secret.
func (r *Ring) Open(secret *v1.Secret) (string, error) {
	name, box := secret.GetMetadata().GetName(), secret.GetSealed().GetBox()
	aead, _, err := r.load(secret.GetSealed().GetTenantUid())
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		return "", err
	}
	if err == nil && len(box) > aead.NonceSize() && box[0] == FormatVersion {
		if value, err := aead.Open(nil, box[1:1+aead.NonceSize()], box[1+aead.NonceSize():], []byte(name)); err == nil {
			return string(value), nil
		}
	}
	return "", apierr.New(v1.Error_DATA_LOSS,
		"the server no longer has the key to secret %q; restore its folder keys, or set the secret again", name)
}

func (r *Ring) load(tenantUID string) (_ cipher.AEAD, nonceKey []byte, _ error) {
	key, err := r.vault.Load(tenantUID)
	if err != nil {
		return nil, nil, err
	}
	if len(key) != keyBytes {
		return nil, nil, apierr.New(v1.Error_DATA_LOSS, "the server's key %s is damaged", tenantUID+suffix)
	}
	derived, err := hkdf.Expand(sha256.New, key, "roost secrets", 2*keyBytes)
	if err != nil {
		return nil, nil, err
	}
	block, err := aes.NewCipher(derived[:keyBytes])
	if err != nil {
		return nil, nil, err
	}
	aead, err := cipher.NewGCM(block)
	return aead, derived[keyBytes:], err
}

func (r *Ring) ensure(tenantUID string) error {
	if _, err := r.vault.Load(tenantUID); !errors.Is(err, fs.ErrNotExist) {
		return err
	}
	r.making.Lock()
	defer r.making.Unlock()
	key := make([]byte, keyBytes)
	_, _ = rand.Read(key) // it cannot fail
	return r.vault.Add(tenantUID, key)
}

// Owners returns the uids of the tenants that have a key.
func (r *Ring) Owners() ([]string, error) { return r.vault.Names() }

// Erase removes a tenant's key, durably.
func (r *Ring) Erase(tenantUID string) error { return r.vault.Erase(tenantUID) }

// Export returns every key in the clear, by owner, for a backup.
func (r *Ring) Export() (map[string][]byte, error) {
	owners, err := r.Owners()
	if err != nil {
		return nil, err
	}
	exported := map[string][]byte{}
	for _, owner := range owners {
		key, err := r.vault.Load(owner)
		if err == nil {
			exported[owner] = key
		} else if !errors.Is(err, fs.ErrNotExist) {
			return nil, err
		}
	}
	return exported, nil
}

// Import adds a key that Export gave, durably, unless its owner has one.
func (r *Ring) Import(owner string, key []byte) error {
	r.making.Lock()
	defer r.making.Unlock()
	return r.vault.Add(owner, key)
}
