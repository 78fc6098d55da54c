package projections

import "encoding/binary"

// receiptFilter is a Bloom filter of the stored receipts. Nearly every command id
// is new, and this says so far more cheaply than Pebble does. It is never wrong
// about a stored one; when it is too full, Pebble is just asked more often.
//
// It has two halves, since nothing can be taken out of one: the older is dropped
// once all of its receipts have expired.
type receiptFilter struct {
	older, newer filterHalf
	// partial is set from a start until all stored receipts have been added, which takes one step in each commit.
	partial bool
	// filled is the last commit whose receipts have been added, and filledIn the commit that took the last step.
	filled, filledIn uint64
}

type filterHalf struct {
	words []uint64
	// last is the newest commit that has a receipt here.
	last uint64
}

// A half of 8 MiB is wrong once in fifty times at six million receipts.
const filterWords = 1 << 20

// fillStep is more receipts than a commit adds, and takes about a millisecond.
const fillStep = 8192

// An id is a hash already. Its bits share one word, so a lookup misses the cache once.
func (id receiptID) bits() (word uint64, mask uint64) {
	for _, b := range id[8:13] {
		mask |= 1 << (b % 64)
	}
	return binary.LittleEndian.Uint64(id[:]) % filterWords, mask
}

func (f *receiptFilter) mayHave(id receiptID) bool {
	word, mask := id.bits()
	return f.partial || f.newer.has(word, mask) || f.older.has(word, mask)
}

func (h *filterHalf) has(word, mask uint64) bool { return h.words != nil && h.words[word]&mask == mask }

func (f *receiptFilter) add(id receiptID, sequence uint64) {
	if f.newer.words == nil {
		f.newer.words = make([]uint64, filterWords)
	}
	word, mask := id.bits()
	f.newer.words[word] |= mask
	f.newer.last = max(f.newer.last, sequence)
}

// forget is told that the receipts of all commits up to sequence are gone.
func (f *receiptFilter) forget(sequence uint64) {
	if sequence >= f.older.last {
		clear(f.older.words)
		f.older, f.newer = f.newer, filterHalf{words: f.older.words}
	}
}
