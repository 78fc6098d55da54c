// Package backup is the file that holds a whole server: a tar of a manifest, the log in the archive's
// segments, the rest of the snapshot store, the keys, and last a SHA-256 of all that. It writes, reads and restores such a file.
package backup

import (
	"archive/tar"
	"crypto/sha256"
	"encoding/hex"
	"fmt"
	"hash"
	"time"
)

// FormatVersion is the one that this build writes and reads.
const FormatVersion = 1

// The names of the entries, in their order. A backup that has failed ends with failureEntry and not with the digest.
const (
	manifestEntry = "roost-backup.json"
	storePrefix   = "store/"
	keyPrefix     = "keys/"
	digestEntry   = "SHA256"
	failureEntry  = "FAILED"
)

// manifest says where the log stood.
type manifest struct {
	Format   int    `json:"format"`
	LogID    string `json:"logId"`
	Sequence uint64 `json:"sequence,string"`
	Position uint64 `json:"position,string"`
	// Time is when the backup began, and no earlier than its last commit.
	Time time.Time `json:"time"`
	// Saves is nil in a backup for which no actor was saved first.
	Saves *Saves `json:"saves,omitempty"`
}

// digest covers each entry's name, size and content.
type digest struct{ hash.Hash }

func newDigest() digest { return digest{sha256.New()} }

func (d digest) begin(header *tar.Header) {
	_, _ = fmt.Fprintf(d, "%s\x00%d\x00", header.Name, header.Size) // a hash never fails
}

func (d digest) text() []byte { return append(hex.AppendEncode(nil, d.Sum(nil)), '\n') }
