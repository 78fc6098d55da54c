package projections

import (
	"cmp"
	"encoding/binary"
	"slices"
)

const (
	defaultWindowBytes = 512 << 20
	// segmentsPerWindow is in how many steps a window that is full of bytes is trimmed.
	segmentsPerWindow = 32
	encodedSegment    = 16
)

// segment is a run of the window's rows, which is trimmed as a whole.
type segment struct{ last, bytes uint64 }

// windowSize counts the bytes of the stored window. The closed segments are stored
// too, so that a start has to read only the rows that follow them.
type windowSize struct {
	limit  uint64
	closed []segment
	// open is the size of the rows after the last closed segment.
	open uint64
}

// add counts a commit's row, and reports whether that has closed a segment.
func (w *windowSize) add(last uint64, bytes int) bool {
	w.open += uint64(bytes)
	if w.open < w.limit/segmentsPerWindow {
		return false
	}
	w.closed, w.open = append(w.closed, segment{last, w.open}), 0
	return true
}

// excessUpTo is the position up to which rows must go for the rest to fit, or 0. The row of the head always stays.
func (w *windowSize) excessUpTo(head uint64) (upTo uint64) {
	total := w.open
	for _, s := range w.closed {
		total += s.bytes
	}
	for _, s := range w.closed {
		if total <= w.limit || s.last >= head {
			break
		}
		upTo, total = s.last, total-s.bytes
	}
	return upTo
}

// trim forgets the segments that end at or before a position.
func (w *windowSize) trim(upTo uint64) {
	w.closed = slices.DeleteFunc(w.closed, func(s segment) bool { return s.last <= upTo })
}

func (w *windowSize) encode() (row []byte) {
	for _, s := range w.closed {
		row = binary.BigEndian.AppendUint64(binary.BigEndian.AppendUint64(row, s.last), s.bytes)
	}
	return row
}

func (r *reader) windowSize(limit uint64) *windowSize {
	size, counted := &windowSize{limit: cmp.Or(limit, defaultWindowBytes)}, uint64(0)
	for _, row := range r.rows(key(segmentTable), prefixEnd(key(segmentTable))) {
		for ; len(row) >= encodedSegment; row = row[encodedSegment:] {
			counted = binary.BigEndian.Uint64(row)
			size.closed = append(size.closed, segment{counted, binary.BigEndian.Uint64(row[encodedSegment/2:])})
		}
	}
	for rowKey, row := range r.rows(numbered(key(windowTable), counted+1), prefixEnd(key(windowTable))) {
		size.add(numberAtEnd(rowKey), len(row))
	}
	return size
}
