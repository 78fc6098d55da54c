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
	"os"
	"path/filepath"
	"strings"
	"sync"

	"github.com/roost/roost/proto/apierr"
	v1 "github.com/roost/roost/proto/roost/v1"
	"github.com/roost/roost/workers/internal/disk"
)

const (
	// format is the first byte of a box.
	format   = 1
	keyBytes = 32
	suffix   = ".key"
)

// Ring is a directory of keys, each named for a tenant's uid.
type Ring struct {
	dir string
	// making keeps two first secrets from getting different keys.
	making sync.Mutex
}

// NewRing returns the ring in a directory, which need not exist.
func NewRing(dir string) *Ring { return &Ring{dir: dir} }

func (r *Ring) path(tenantUID string) string {
	return filepath.Join(r.dir, filepath.Base(tenantUID)+suffix)
}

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
	return &v1.SealedValue{TenantUid: tenantUID, Box: aead.Seal(append([]byte{format}, nonce...), nonce, []byte(value), []byte(name))}, nil
}

// Open returns DATA_LOSS if the key is gone, or is not the one that sealed the secret.
func (r *Ring) Open(secret *v1.Secret) (string, error) {
	name, box := secret.GetMetadata().GetName(), secret.GetSealed().GetBox()
	aead, _, err := r.load(secret.GetSealed().GetTenantUid())
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		return "", err
	}
	if err == nil && len(box) > aead.NonceSize() && box[0] == format {
		if value, err := aead.Open(nil, box[1:1+aead.NonceSize()], box[1+aead.NonceSize():], []byte(name)); err == nil {
			return string(value), nil
		}
	}
	return "", apierr.New(v1.Error_DATA_LOSS, "the server no longer has the key to secret %q; restore its folder keys, or set the secret again", name)
}

func (r *Ring) load(tenantUID string) (_ cipher.AEAD, nonceKey []byte, _ error) {
	key, err := os.ReadFile(r.path(tenantUID))
	if err != nil {
		return nil, nil, err
	}
	if len(key) != keyBytes {
		return nil, nil, apierr.New(v1.Error_DATA_LOSS, "the server's key file %s is damaged", filepath.Base(r.path(tenantUID)))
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
	r.making.Lock()
	defer r.making.Unlock()
	path := r.path(tenantUID)
	if _, err := os.Stat(path); !errors.Is(err, fs.ErrNotExist) {
		return err
	}
	draft := filepath.Join(r.dir, "draft")
	if err := errors.Join(os.MkdirAll(r.dir, 0o700), os.RemoveAll(draft)); err != nil {
		return err
	}
	err := disk.WriteSynced(draft, func(file *os.File) error {
		key := make([]byte, keyBytes)
		_, _ = rand.Read(key) // it cannot fail
		_, err := file.Write(key)
		return err
	})
	if err == nil {
		err = os.Rename(draft, path)
	}
	return errors.Join(err, disk.SyncDir(r.dir), disk.SyncDir(filepath.Dir(r.dir)))
}

// Owners returns the uids of the tenants that have a key.
func (r *Ring) Owners() (uids []string, _ error) {
	entries, err := os.ReadDir(r.dir)
	for _, entry := range entries {
		if uid, isKey := strings.CutSuffix(entry.Name(), suffix); isKey {
			uids = append(uids, uid)
		}
	}
	if errors.Is(err, fs.ErrNotExist) {
		err = nil
	}
	return uids, err
}

// Erase removes a tenant's key, durably.
func (r *Ring) Erase(tenantUID string) error {
	if err := os.Remove(r.path(tenantUID)); err != nil {
		return err
	}
	return disk.SyncDir(r.dir)
}
