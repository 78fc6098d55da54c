package events

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"slices"
	"sort"
	"sync/atomic"

	"github.com/roost/roost/events/blob"
)

const (
	// blocksPerRead is how many blocks a replay asks the store for at once.
	blocksPerRead = 32
	// The caches are for history queries, which read one commit at a time.
	cachedIndexes = 1024
	cachedBlocks  = 16
)

// archive reads the commits that have moved to the snapshot store. Segments may overlap, if two servers
// both thought that they led. They then hold the same commits.
type archive struct {
	store blob.Store
	// segments is the last listing, sorted by each segment's last commit.
	segments atomic.Pointer[[]segment]
	indexes  cache[segment, []block]
	blocks   cache[blockKey, [][]byte]
}

type segment struct {
	key         string
	first, last uint64
	size        int64
}

type blockKey struct {
	segment string
	first   uint64
}

func newArchive(store blob.Store) *archive {
	a := &archive{store: store}
	a.indexes.limit, a.blocks.limit = cachedIndexes, cachedBlocks
	a.segments.Store(new([]segment))
	return a
}

// list asks the store which segments it has.
func (a *archive) list(ctx context.Context) (segments []segment, _ error) {
	if a.store == nil {
		return nil, nil
	}
	err := a.store.Walk(ctx, ArchiveFolder, func(info blob.Info) error {
		s := segment{key: info.Key, size: info.Size}
		if _, err := fmt.Sscanf(info.Key, segmentKey, &s.first, &s.last); err == nil && info.Key == fmt.Sprintf(segmentKey, s.first, s.last) {
			segments = append(segments, s)
		}
		return nil
	})
	if err != nil {
		return nil, fmt.Errorf("list the log's archive: %w", err)
	}
	slices.SortFunc(segments, func(a, b segment) int { return cmp.Or(cmp.Compare(a.last, b.last), cmp.Compare(a.first, b.first)) })
	a.segments.Store(&segments)
	return segments, nil
}

// find returns the segment that holds a commit, according to the last listing.
func (a *archive) find(sequence uint64) (segment, bool) {
	segments := *a.segments.Load()
	for _, s := range segments[sort.Search(len(segments), func(i int) bool { return segments[i].last >= sequence }):] {
		if s.first <= sequence {
			return s, true
		}
	}
	return segment{}, false
}

// fetch returns from one to count consecutive commits of a segment.
func (a *archive) fetch(ctx context.Context, s segment, first, count uint64) ([]Sealed, error) {
	blocks, err := a.index(ctx, s)
	if err != nil {
		return nil, err
	}
	upTo := func(sequence uint64) int {
		return sort.Search(len(blocks), func(i int) bool { return blocks[i].first > sequence })
	}
	from := upTo(first) - 1
	if from < 0 {
		return nil, missing(first)
	}
	blocks = blocks[from:min(from+blocksPerRead, upTo(first+count-1))]
	frames, err := a.frames(ctx, s, blocks)
	if err != nil {
		return nil, err
	}
	if first-blocks[0].first >= uint64(len(frames)) {
		return nil, missing(first)
	}
	frames = frames[first-blocks[0].first:]
	commits := make([]Sealed, min(count, uint64(len(frames))))
	for i := range commits {
		if commits[i], err = unseal(first+uint64(i), frames[i]); err != nil {
			return nil, err
		}
	}
	return commits, nil
}

func (a *archive) index(ctx context.Context, s segment) ([]block, error) {
	if blocks, known := a.indexes.get(s); known {
		return blocks, nil
	}
	tail, err := a.read(ctx, s, max(0, s.size-maxTailBytes), s.size)
	if err != nil {
		return nil, err
	}
	blocks, err := readIndex(s.key, tail, s.size)
	if err == nil {
		a.indexes.put(s, blocks)
	}
	return blocks, err
}

// frames returns the encoded commits of adjacent blocks.
func (a *archive) frames(ctx context.Context, s segment, blocks []block) (frames [][]byte, _ error) {
	key, start := blockKey{s.key, blocks[0].first}, blocks[0].start
	if frames, known := a.blocks.get(key); known && len(blocks) == 1 {
		return frames, nil
	}
	stored, err := a.read(ctx, s, start, blocks[len(blocks)-1].end)
	if err != nil {
		return nil, err
	}
	for _, block := range blocks {
		more, err := block.frames(s.key, stored[block.start-start:block.end-start])
		if err != nil {
			return nil, err
		}
		frames = append(frames, more...)
	}
	if len(blocks) == 1 {
		a.blocks.put(key, frames)
	}
	return frames, nil
}

func (a *archive) read(ctx context.Context, s segment, start, end int64) ([]byte, error) {
	if s.size > MaxSegmentBytes {
		return nil, damaged(s.first, "and those beside it in %s are corrupt", s.key)
	}
	stored := make([]byte, end-start)
	switch err := a.store.ReadAt(ctx, s.key, stored, start); {
	case errors.Is(err, fs.ErrNotExist):
		return nil, fmt.Errorf("%w: %s is gone from the snapshot store", ErrDamaged, s.key)
	case errors.Is(err, blob.ErrTooShort):
		return nil, fmt.Errorf("%w: %s is cut short", ErrDamaged, s.key)
	case err != nil:
		return nil, fmt.Errorf("read the log's archive: %w", err)
	}
	return stored, nil
}

// DropCaches drops what is cached of the archive, so that the next read shows any damage to it.
func (l *Log) DropCaches() {
	l.archive.indexes.clear()
	l.archive.blocks.clear()
}
