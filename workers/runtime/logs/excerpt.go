package logs

import (
	"bytes"
	"context"
	"encoding/binary"
	"errors"
	"os"
	"path/filepath"
	"slices"

	"go.uber.org/zap"
	"google.golang.org/protobuf/proto"

	v1 "github.com/roost/roost/proto/roost/v1"
)

// KeptBytes is how much of the end of each source is kept in an excerpt, which outlives an actor's stay on a worker.
const KeptBytes = 256 << 10

var sources = []v1.LogsRequest_Source{v1.LogsRequest_STDOUT, v1.LogsRequest_STDERR, v1.LogsRequest_SYSTEM}

// Size is how many bytes have ever been written, to all sources.
func (s *Set) Size() int64 { return s.Stdout.Size() + s.Stderr.Size() + s.System.Size() }

// SizeOf is the Size of the logs that an excerpt was taken from.
func SizeOf(kept *v1.KeptLogs) (size int64) {
	for _, stream := range kept.GetStreams() {
		size += stream.GetBytes() + int64(len(stream.GetText()))
	}
	return size
}

// Excerpt returns the end of each source. Nothing may be writing to the logs.
func (s *Set) Excerpt() *v1.KeptLogs {
	kept := &v1.KeptLogs{}
	for _, source := range sources {
		if stream := s.Stream(source); stream.Size() > 0 {
			excerpt := stream.excerpt()
			excerpt.Source = source
			kept.Streams = append(kept.Streams, excerpt)
		}
	}
	return kept
}

// excerpt begins with a whole line, unless the last is too long for that.
func (s *Stream) excerpt() *v1.KeptLogs_Stream {
	text := s.Last(KeptBytes+1, 0)
	s.mu.Lock()
	defer s.mu.Unlock()
	if want := min(KeptBytes+1, s.end.Bytes-s.segments[0].Bytes); int64(len(text)) != want {
		text = nil // the disk has failed, but the offsets must still be right
	}
	midLine := s.segments[0].MidLine
	if len(text) > KeptBytes {
		cut := bytes.IndexByte(text[:KeptBytes], '\n')
		text, midLine = text[max(cut, 0)+1:], cut < 0
	}
	kept := &v1.KeptLogs_Stream{
		Bytes: s.end.Bytes - int64(len(text)), Lines: s.end.Lines - int64(bytes.Count(text, []byte{'\n'})),
		MidLine: midLine, Text: text,
	}
	// Stamps are stored as differences, which take fewer bytes.
	var last stamp
	for _, next := range s.stampsFrom(kept.GetBytes()) {
		kept.Stamps = append(kept.Stamps, next.Bytes-last.Bytes, next.UnixMicro-last.UnixMicro)
		last = next
	}
	return kept
}

// stampsFrom needs s.mu. The first stamp is the one that dates the offset itself.
func (s *Stream) stampsFrom(offset int64) (stamps []stamp) {
	for _, segment := range s.segments {
		index, _ := os.ReadFile(s.file(segment, "idx")) // without it the lines have no times
		for at := headerSize; at+stampSize <= int64(len(index)); at += stampSize {
			next := stamp{int64(binary.LittleEndian.Uint64(index[at:])), int64(binary.LittleEndian.Uint64(index[at+stampSize/2:]))}
			if next.Bytes <= offset {
				stamps = stamps[:0]
			}
			stamps = append(stamps, next)
		}
	}
	return stamps
}

// memorySegment is what the two files of a segment would hold.
type memorySegment struct {
	start       position
	text, index []byte
}

func segmentOf(kept *v1.KeptLogs_Stream) *memorySegment {
	memory := &memorySegment{start: position{kept.GetBytes(), kept.GetLines(), kept.GetMidLine()}, text: kept.GetText()}
	memory.index = encode(indexHeader{[len(indexMagic)]byte([]byte(indexMagic)), memory.start})
	var last stamp
	for step := range slices.Chunk(kept.GetStamps()[:len(kept.GetStamps())&^1], 2) {
		last = stamp{last.Bytes + step[0], last.UnixMicro + step[1]}
		memory.index = binary.LittleEndian.AppendUint64(memory.index, uint64(last.Bytes))
		memory.index = binary.LittleEndian.AppendUint64(memory.index, uint64(last.UnixMicro))
	}
	return memory
}

// Restore begins the logs of a directory that has none with an excerpt, which may be nil.
func Restore(dir string, kept *v1.KeptLogs) (err error) {
	set := Open(dir, 0, zap.NewNop())
	for _, excerpt := range kept.GetStreams() {
		if stream, memory := set.Stream(excerpt.GetSource()), segmentOf(excerpt); stream != nil {
			output := stream.file(memory.start, "log")
			err = errors.Join(err, os.MkdirAll(dir, 0o700), os.WriteFile(output, memory.text, 0o600),
				os.WriteFile(stream.file(memory.start, "idx"), memory.index, 0o600), os.Symlink(filepath.Base(output), stream.Path()))
		}
	}
	return err
}

// InMemory returns closed logs that hold only an excerpt, which may be nil.
func InMemory(kept *v1.KeptLogs) *Set {
	set := &Set{}
	for _, source := range sources {
		set.Stream(source).loaded = true
	}
	for _, excerpt := range kept.GetStreams() {
		if stream := set.Stream(excerpt.GetSource()); stream != nil {
			stream.memory = segmentOf(excerpt)
			stream.segments, stream.end = []position{stream.memory.start}, stream.memory.start
			stream.end.advance(stream.memory.text)
		}
	}
	set.Close()
	return set
}

// Send answers a call by passing pieces of the log to each. A piece is valid only until each returns.
func (s *Set) Send(ctx context.Context, call *v1.ActorLogCall, each func(*v1.LogPiece) error) error {
	request := proto.CloneOf(call.GetRequest())
	stream := s.Stream(request.GetSource())
	if stream == nil {
		return each(&v1.LogPiece{})
	}
	if call.GetContinued() {
		request.Offset = min(request.GetOffset(), stream.Size()) // the rest was lost with a worker
	}
	reader, err := stream.Select(request)
	if err != nil {
		return err
	}
	defer reader.Close()
	reader.begun = call.GetContinued()
	if err := each(&v1.LogPiece{End: request.GetOffset(), Dropped: reader.Dropped}); err != nil {
		return err
	}
	return reader.each(ctx, func(text []byte) error { return each(&v1.LogPiece{Text: text, End: reader.at.Bytes}) })
}
