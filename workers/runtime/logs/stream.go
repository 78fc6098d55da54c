package logs

import (
	"bytes"
	"cmp"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"time"
)

const (
	keptSegments = 2
	// maxSegments bounds what is kept for a reader that is behind.
	maxSegments = 64
	// maxIndexBytes rotates a log of very many short writes before it is full.
	maxIndexBytes = 4 << 20
	// stampInterval is how exact the times of lines are.
	stampInterval = time.Millisecond
)

// Stream is one source of a run's logs.
type Stream struct {
	dir, name string
	fileBytes int64
	// memory is set for a stream that is in memory, and has no files.
	memory *memorySegment

	mu     sync.Mutex
	loaded bool
	closed bool
	// segments has where each starts, oldest first.
	segments   []position
	end        position
	indexBytes int64
	lastStamp  time.Time
	readers    []*Reader
	grown      chan struct{} // made when a reader waits
}

// Path is a link to the newest segment's output.
func (s *Stream) Path() string { return filepath.Join(s.dir, s.name+".log") }

func (s *Stream) file(segment position, extension string) string {
	return filepath.Join(s.dir, fmt.Sprintf("%s.%d.%s", s.name, segment.Bytes, extension))
}

// load needs s.mu.
func (s *Stream) load() error {
	if s.loaded {
		return nil
	}
	entries, err := os.ReadDir(s.dir)
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		return err
	}
	s.segments = nil
	for _, entry := range entries {
		if name := entry.Name(); strings.HasPrefix(name, s.name+".") && strings.HasSuffix(name, ".idx") {
			start, err := readStart(filepath.Join(s.dir, name))
			if err == nil {
				s.segments = append(s.segments, start)
			} else if !errors.Is(err, errTornIndex) {
				return err
			}
		}
	}
	slices.SortFunc(s.segments, func(a, b position) int { return cmp.Compare(a.Bytes, b.Bytes) })
	if len(s.segments) > 0 {
		if err := s.findEnd(s.segments[len(s.segments)-1]); err != nil {
			return err
		}
	}
	s.loaded = true
	return nil
}

func (s *Stream) findEnd(last position) error {
	index, err := os.Stat(s.file(last, "idx"))
	if err != nil {
		return err
	}
	file, err := os.Open(s.file(last, "log"))
	if err != nil {
		return err
	}
	s.end, s.indexBytes = last, index.Size()-(index.Size()-headerSize)%stampSize
	_, err = io.Copy(&s.end, file)
	return errors.Join(err, file.Close())
}

// Create makes sure that Path exists.
func (s *Stream) Create() error {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.begin()
}

// begin needs s.mu.
func (s *Stream) begin() error {
	if err := s.load(); err != nil || len(s.segments) > 0 {
		return err
	}
	if err := os.MkdirAll(s.dir, 0o700); err != nil {
		return err
	}
	return s.rotate()
}

// append returns the part of text that it could not write.
func (s *Stream) append(text []byte) ([]byte, error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.closed {
		return nil, nil
	}
	defer s.wake()
	err := s.begin()
	for err == nil && len(text) > 0 {
		if fits := s.fit(text); fits == 0 {
			err = s.rotate()
		} else if err = s.write(text[:fits]); err == nil {
			text = text[fits:]
		}
	}
	return text, err
}

// fit says how much of text goes into the newest segment. It splits a line only if it must.
func (s *Stream) fit(text []byte) int {
	size := s.end.Bytes - s.segments[len(s.segments)-1].Bytes
	room := int(max(0, s.fileBytes-size))
	switch {
	case s.indexBytes >= maxIndexBytes && size > 0:
		return 0
	case len(text) <= room:
		return len(text)
	}
	if lines := bytes.LastIndexByte(text[:room], '\n') + 1; lines > 0 || size > 0 && !s.end.MidLine {
		return lines
	}
	return room
}

func (s *Stream) write(text []byte) error {
	segment, now := s.segments[len(s.segments)-1], time.Now()
	beginsLine := !s.end.MidLine || bytes.IndexByte(text[:len(text)-1], '\n') >= 0
	if s.indexBytes == headerSize || beginsLine && now.Sub(s.lastStamp) >= stampInterval {
		if err := appendFile(s.file(segment, "idx"), s.indexBytes, encode(stamp{s.end.Bytes, now.UnixMicro()})); err != nil {
			return err
		}
		s.indexBytes, s.lastStamp = s.indexBytes+stampSize, now
	}
	err := appendFile(s.file(segment, "log"), s.end.Bytes-segment.Bytes, text)
	if err == nil {
		s.end.advance(text)
	}
	return err
}

// rotate begins a segment, and removes those that are neither kept nor being read.
func (s *Stream) rotate() error {
	// The index comes last, since it is what makes a segment exist.
	output := s.file(s.end, "log")
	if err := os.WriteFile(output, nil, 0o600); err != nil {
		return err
	}
	if err := os.WriteFile(s.file(s.end, "idx"), encode(indexHeader{[len(indexMagic)]byte([]byte(indexMagic)), s.end}), 0o600); err != nil {
		return err
	}
	s.segments, s.indexBytes = append(s.segments, s.end), headerSize
	_ = os.Remove(s.Path()) // if it stays, Symlink fails
	return errors.Join(os.Symlink(filepath.Base(output), s.Path()), s.prune())
}

func (s *Stream) prune() (err error) {
	for len(s.segments) > keptSegments {
		needed := slices.ContainsFunc(s.readers, func(r *Reader) bool { return r.needs < s.segments[1].Bytes })
		if needed && len(s.segments) <= maxSegments {
			break
		}
		err = errors.Join(err, os.Remove(s.file(s.segments[0], "idx")), os.Remove(s.file(s.segments[0], "log")))
		s.segments = s.segments[1:]
	}
	return err
}

func (s *Stream) close() {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.closed = true
	s.wake()
}

// wake needs s.mu.
func (s *Stream) wake() {
	if s.grown != nil {
		close(s.grown)
		s.grown = nil
	}
}

// Size is how many bytes have ever been written.
func (s *Stream) Size() int64 {
	s.mu.Lock()
	defer s.mu.Unlock()
	_ = s.load() // a stream that cannot be loaded counts as empty
	return s.end.Bytes
}
