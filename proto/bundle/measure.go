package bundle

import (
	"crypto/sha256"
	"fmt"
	"hash"
)

type countingHash struct {
	hash.Hash
	count int64
}

func (h *countingHash) Write(piece []byte) (int, error) {
	h.count += int64(len(piece))
	return h.Hash.Write(piece)
}

// Measure returns the digest and the size of the folder's archive.
func (f *Folder) Measure() (digest string, size int64, _ error) {
	sum := &countingHash{Hash: sha256.New()}
	err := f.Archive(sum)
	return fmt.Sprintf("sha256:%x", sum.Sum(nil)), sum.count, err
}
