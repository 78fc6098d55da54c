// Package blob is the snapshot store as its users see it: bytes under keys, in a directory or a bucket.
//
// A key is a clean relative path. Each top folder is either a tenant's prefix, named for the tenant's uid, or the
// server's own, whose name begins with "_". Under a tenant's prefix, a folder whose name begins with "_" is managed by
// whoever made it; any other is a snapshot, and is erased unless the log names it. A tenant's prefix is erased with
// the tenant, and a backup copies all of it.
//
// Two servers may write at once, so a key should only ever have one content: name it for its digest, or at random.
// Erase an object only if the log has released it, or if views that caught up after it was listed do not name it.
// During a backup a removal returns ErrHeld.
package blob

import (
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"strings"
	"time"
)

// ProbeFolder is for trying out whether a store works.
const ProbeFolder = "_probe"

// Store is safe for concurrent use, and every method is safe to repeat. An error
// with the code UNAVAILABLE is temporary.
type Store interface {
	// Put stores what write gives it, and returns once that is durable. A reader sees all of it or
	// none; of two at once, the last to end stays. An error of write's is returned as it is.
	Put(ctx context.Context, key string, write func(io.Writer) error) error
	// Open returns fs.ErrNotExist for a key that holds nothing. Ctx bounds the reading too.
	Open(ctx context.Context, key string) (Object, error)
	// ReadAt fills a buffer from part of an object, or returns ErrTooShort.
	ReadAt(ctx context.Context, key string, into []byte, offset int64) error
	// Walk visits every object under a folder, in no set order. The folder "" is the whole store.
	Walk(ctx context.Context, folder string, visit func(Info) error) error
	// Folders returns the names of those directly in a folder. They may hold only incomplete writes.
	Folders(ctx context.Context, folder string) ([]string, error)
	// MakeFolder must have made a tenant's prefix before a Put into it. Put makes all other folders.
	MakeFolder(ctx context.Context, folder string) error
	// Remove erases one object, if it exists.
	Remove(ctx context.Context, key string) error
	// RemoveFolder erases all under a folder.
	RemoveFolder(ctx context.Context, folder string) error
	// RemoveIncomplete erases what is left of each Put that broke off before a time.
	RemoveIncomplete(ctx context.Context, before time.Time) error
	// String says where the store is, without credentials.
	String() string
}

// Object is one content, even if its key is written again meanwhile.
type Object interface {
	io.ReadSeekCloser
	Size() int64
}

// Info describes an object.
type Info struct {
	Key  string
	Size int64
	// Time is when it was written, by the store's clock.
	Time time.Time
}

// CheckKey refuses a key or a folder that could lead out of the store, or be taken for a temporary file.
func CheckKey(key string) error {
	if !fs.ValidPath(key) || strings.Contains("/"+key, "/.") || strings.ContainsRune(key, 0) {
		return fmt.Errorf("%q is no key for the snapshot store", key)
	}
	return nil
}

// Reserved reports whether a folder's name is that of neither a tenant's prefix nor a snapshot.
func Reserved(name string) bool { return strings.HasPrefix(name, "_") }

// Write is Put for bytes at hand.
func Write(ctx context.Context, store Store, key string, content []byte) error {
	return store.Put(ctx, key, func(to io.Writer) error {
		_, err := to.Write(content)
		return err
	})
}

var (
	// ErrTooLarge is Read's error for an object past its limit.
	ErrTooLarge = errors.New("it is too large")
	// ErrTooShort is ReadAt's for one that ends too soon.
	ErrTooShort = errors.New("it is too short")
)

// Read returns a whole object of at most limit bytes.
func Read(ctx context.Context, store Store, key string, limit int64) ([]byte, error) {
	object, err := store.Open(ctx, key)
	if err != nil {
		return nil, err
	}
	defer func() { _ = object.Close() }() // it was only read
	if object.Size() > limit {
		return nil, fmt.Errorf("%s has %d bytes, and the limit is %d: %w", key, object.Size(), limit, ErrTooLarge)
	}
	content := make([]byte, object.Size())
	_, err = io.ReadFull(object, content)
	return content, err
}
