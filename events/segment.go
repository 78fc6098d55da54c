package events

import (
	"encoding/binary"
	"fmt"
	"hash/crc32"
	"sync"

	"github.com/klauspost/compress/zstd"
)

// SegmentVersion is the format of the archive that this build writes and reads.
const SegmentVersion = 1

// A segment is a run of commits: blocks, an index and a footer. A block is one zstd frame that holds
// commits as the stream has them, each behind its length. The index has each block's first sequence
// and end offset. The footer has the number of blocks, a CRC-32 of the index, the version and the magic.
// So one commit can be read without the rest.
const (
	segmentMagic = "RSTA"
	entryBytes   = 8 + 8
	footerBytes  = 4 + crc32.Size + 2 + len(segmentMagic)

	// These count commits' bytes before compression, and the last commit may go beyond them.
	blockBytes   = 128 << 10
	segmentBytes = 16 << 20
	maxBlocks    = segmentBytes/blockBytes + 1

	// MaxSegmentBytes is more than any segment has.
	MaxSegmentBytes = 2 * segmentBytes
)

// ArchiveFolder holds the segments in the snapshot store, each named for its first and last commit.
const ArchiveFolder = "_log"

const segmentKey = ArchiveFolder + "/%020d-%020d.segment"

var (
	blockEncoder = sync.OnceValues(func() (*zstd.Encoder, error) {
		return zstd.NewWriter(nil, zstd.WithEncoderConcurrency(1), zstd.WithEncoderLevel(zstd.SpeedFastest), zstd.WithWindowSize(blockBytes))
	})
	blockDecoder = sync.OnceValues(func() (*zstd.Decoder, error) {
		return zstd.NewReader(nil, zstd.WithDecoderMaxMemory(MaxSegmentBytes))
	})
)

// Segmenter cuts consecutive commits into segments.
type Segmenter struct {
	// Emit is given each segment, and its key in the snapshot store.
	Emit func(key string, content []byte) error

	content, index, block   []byte
	first, blockFirst, last uint64
	size                    int
}

// Add takes the next commit.
func (s *Segmenter) Add(commit Sealed) error {
	s.last = commit.GetSequence()
	if s.size == 0 {
		s.first = s.last
	}
	if len(s.block) == 0 {
		s.blockFirst = s.last
	}
	before := len(s.block)
	s.block = append(binary.AppendUvarint(s.block, uint64(len(commit.frame))), commit.frame...)
	s.size += len(s.block) - before
	switch {
	case s.size >= segmentBytes:
		return s.Flush()
	case len(s.block) >= blockBytes:
		return s.endBlock()
	}
	return nil
}

func (s *Segmenter) endBlock() error {
	encoder, err := blockEncoder()
	if err != nil || len(s.block) == 0 {
		return err
	}
	s.content, s.block = encoder.EncodeAll(s.block, s.content), s.block[:0]
	s.index = binary.BigEndian.AppendUint64(binary.BigEndian.AppendUint64(s.index, s.blockFirst), uint64(len(s.content)))
	return nil
}

// Flush emits the commits that no segment has yet.
func (s *Segmenter) Flush() error {
	if err := s.endBlock(); err != nil || s.size == 0 {
		return err
	}
	content := binary.BigEndian.AppendUint32(append(s.content, s.index...), uint32(len(s.index)/entryBytes))
	content = binary.BigEndian.AppendUint32(content, crc32.ChecksumIEEE(s.index))
	content = append(binary.BigEndian.AppendUint16(content, SegmentVersion), segmentMagic...)
	key := fmt.Sprintf(segmentKey, s.first, s.last)
	*s = Segmenter{Emit: s.Emit}
	return s.Emit(key, content)
}

// block locates one block in its segment.
type block struct {
	first      uint64
	start, end int64
}

// maxTailBytes is enough of a segment's end to hold its index.
const maxTailBytes = int64(maxBlocks*entryBytes + footerBytes)

// readIndex decodes the index from the last bytes of a segment of the given size.
func readIndex(key string, tail []byte, size int64) ([]block, error) {
	broken := fmt.Errorf("%w: the index of %s cannot be read", ErrDamaged, key)
	if len(tail) < footerBytes || string(tail[len(tail)-len(segmentMagic):]) != segmentMagic {
		return nil, broken
	}
	index, footer := tail[:len(tail)-footerBytes], tail[len(tail)-footerBytes:]
	if version := binary.BigEndian.Uint16(footer[8:]); version != SegmentVersion {
		return nil, fmt.Errorf("%s has format %d, and this build reads format %d: %w", key, version, SegmentVersion, ErrTooNew)
	}
	count := int(binary.BigEndian.Uint32(footer))
	if count == 0 || count > len(index)/entryBytes {
		return nil, broken
	}
	index = index[len(index)-count*entryBytes:]
	if crc32.ChecksumIEEE(index) != binary.BigEndian.Uint32(footer[4:]) {
		return nil, broken
	}
	blocks, end := make([]block, count), int64(0)
	for i := range blocks {
		entry := index[i*entryBytes:]
		blocks[i] = block{first: binary.BigEndian.Uint64(entry), start: end, end: int64(binary.BigEndian.Uint64(entry[8:]))}
		end = blocks[i].end
		if end <= blocks[i].start {
			return nil, broken
		}
	}
	if size > MaxSegmentBytes || end != size-int64(len(index)+footerBytes) {
		return nil, broken
	}
	return blocks, nil
}

// frames decompresses the block's stored bytes, and splits them into encoded commits.
func (b block) frames(key string, stored []byte) (frames [][]byte, _ error) {
	decoder, err := blockDecoder()
	if err != nil {
		return nil, err
	}
	rest, err := decoder.DecodeAll(stored, nil)
	for err == nil && len(rest) > 0 {
		length, width := binary.Uvarint(rest)
		if width <= 0 || length > uint64(len(rest)-width) {
			break
		}
		frames, rest = append(frames, rest[width:][:length]), rest[width:][length:]
	}
	if err != nil || len(rest) > 0 || len(frames) == 0 {
		return nil, damaged(b.first, "and those beside it in %s are corrupt", key)
	}
	return frames, nil
}

// ReadSegment calls visit with each commit of a whole segment, checked against the one before, and
// returns where it got to. It passes over those that the head has already.
func ReadSegment(key string, content []byte, head Head, visit func(Sealed) error) (Head, error) {
	blocks, err := readIndex(key, content, int64(len(content)))
	if err != nil {
		return head, err
	}
	for _, block := range blocks {
		frames, err := block.frames(key, content[block.start:block.end])
		if err != nil {
			return head, err
		}
		for i, frame := range frames {
			commit, err := unseal(block.first+uint64(i), frame)
			if err == nil && commit.GetSequence() <= head.Sequence {
				continue
			}
			if err == nil {
				err = head.checkNext(commit)
			}
			if err == nil {
				err = visit(commit)
			}
			if err != nil {
				return head, err
			}
			head = commit.Head()
		}
	}
	return head, nil
}
