// Package keys keeps one key for each tenant, outside the log, and seals secrets with it.
// Erasing the key leaves what the log has of them unreadable.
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

// FormatVersion is the first byte of a box.
const FormatVersion = 1

const keyBytes = 32

// Vault is where keys are kept. What it has written is durable. An error with the code UNAVAILABLE may pass.
type Vault interface {
	// Load returns fs.ErrNotExist for a name without a key.
	Load(name string) ([]byte, error)
	// Add leaves a key that is there already as it is. One call at a time.
	Add(name string, key []byte) error
	Names() ([]string, error)
	Erase(name string) error
}

// Ring has keys that are each named for a tenant's uid.
type Ring struct {
	vault  Vault
	making sync.Mutex
}

// NewRing returns the ring in a vault.
func NewRing(vault Vault) *Ring { return &Ring{vault: vault} }

// Seal makes the tenant's key, durably, if it has none. The nonce is derived from the value, so
// the same secret gives the same box, and no two others share a nonce.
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
	return &v1.SealedValue{TenantUid: tenantUID, Box: aead.Seal(append([]byte{FormatVersion}, nonce...), nonce, []byte(value), []byte(name))}, nil
}

// Open returns DATA_LOSS if the key is gone, or is not the one that sealed the secret.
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
	return "", apierr.New(v1.Error_DATA_LOSS, "the server no longer has the key to secret %q; restore its folder keys, or set the secret again", name)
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

// Move takes all keys from one vault to another. It is safe to repeat.
func Move(from, to Vault) error {
	names, err := from.Names()
	for i := 0; i < len(names) && err == nil; i++ {
		var key []byte
		if key, err = from.Load(names[i]); err == nil {
			err = to.Add(names[i], key)
		}
		if err == nil {
			err = from.Erase(names[i])
		}
	}
	return err
}
