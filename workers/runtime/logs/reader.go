package logs

import (
	"bytes"
	"context"
	"errors"
	"io"
	"math"
	"os"
	"slices"
	"strconv"

	v1 "github.com/roost/roost/proto/roost/v1"
)

const timeFormat = "2006-01-02T15:04:05.000Z07:00"

// ErrOvertaken ends a read that rotation has passed.
var ErrOvertaken = errors.New("the log was rotated faster than it was read")

// Reader is one request for a part of a stream.
type Reader struct {
	// Dropped is how many bytes of the stream were gone when the read began.
	Dropped int64

	stream  *Stream
	request *v1.LogsRequest
	at      position
	// The selected lines count from 0; last is not among them.
	first, last int64
	// until is the offset at which to stop.
	until int64
	// needs is a copy of at.Bytes that stream.mu guards. Rotation keeps the segments from there on.
	needs int64
	begun bool
}

// Select begins a read of a valid request. The caller must close it.
func (s *Stream) Select(request *v1.LogsRequest) (*Reader, error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if err := s.load(); err != nil {
		return nil, err
	}
	r := &Reader{stream: s, request: request, first: request.GetSkip(), last: math.MaxInt64, until: s.end.Bytes}
	if request.GetFollow() {
		r.until = math.MaxInt64
	}
	if request.Tail != nil {
		r.first = s.end.Lines - request.GetTail()
		if s.end.MidLine {
			r.first++
		}
	}
	for i, start := range s.segments {
		if i == 0 {
			r.Dropped, r.first = start.Bytes, max(r.first, start.Lines)
		}
		if i == 0 || start.Bytes <= request.GetOffset() || start.Lines < r.first {
			r.at = start
		}
	}
	r.needs = r.at.Bytes
	s.readers = append(s.readers, r)
	return r, nil
}

// Close lets the stream remove what it kept for the reader.
func (r *Reader) Close() {
	s := r.stream
	s.mu.Lock()
	defer s.mu.Unlock()
	s.readers = slices.DeleteFunc(s.readers, func(other *Reader) bool { return other == r })
	_ = s.prune() // what stays is removed with the run
}

// CopyTo writes the selected text, a piece at a time.
func (r *Reader) CopyTo(ctx context.Context, w io.Writer) error {
	return r.each(ctx, func(text []byte) error {
		_, err := w.Write(text)
		return err
	})
}

func (r *Reader) each(ctx context.Context, take func([]byte) error) error {
	var open openSegment
	defer open.close()
	buffer := make([]byte, 64<<10)
	for r.at.Bytes < r.until && r.at.Lines < r.last {
		segment, available, err := r.await(ctx)
		if err != nil || available == 0 {
			return err
		}
		if err := open.use(r.stream, segment); err != nil {
			return err
		}
		text := buffer[:min(available, r.until-r.at.Bytes, int64(len(buffer)))]
		if _, err := open.text.ReadAt(text, r.at.Bytes-segment.Bytes); err != nil {
			return err
		}
		text = r.render(text, &open.clock)
		if len(text) > 0 {
			if err := take(text); err != nil {
				return err
			}
		}
	}
	return nil
}

// await returns the segment to read and how much of it is unread: 0 once the stream has ended.
func (r *Reader) await(ctx context.Context) (segment position, available int64, err error) {
	for s := r.stream; ; {
		s.mu.Lock()
		r.needs = r.at.Bytes
		end := s.end.Bytes
		for _, start := range slices.Backward(s.segments) {
			segment = start
			if start.Bytes <= r.at.Bytes {
				break
			}
			end = start.Bytes
		}
		if s.grown == nil {
			s.grown = make(chan struct{})
		}
		closed, grown := s.closed, s.grown
		s.mu.Unlock()
		if segment.Bytes > r.at.Bytes {
			return segment, 0, ErrOvertaken
		}
		if end > r.at.Bytes || closed {
			return segment, end - r.at.Bytes, ctx.Err()
		}
		select {
		case <-ctx.Done():
			return segment, 0, ctx.Err()
		case <-grown:
		}
	}
}

// render moves over text, and returns what is selected of it, with prefixes.
func (r *Reader) render(text []byte, clock *clock) (rendered []byte) {
	before := min(max(0, r.request.GetOffset()-r.at.Bytes), int64(len(text)))
	r.at.advance(text[:before])
	text = text[before:]
	if r.at.Lines >= r.first && r.request.Limit == nil && !r.request.GetTimestamps() && !r.request.GetLineNumbers() {
		r.at.advance(text)
		return text
	}
	for line := range bytes.Lines(text) {
		if r.at.Lines >= r.first && r.at.Lines < r.last {
			rendered = append(r.prefix(rendered, clock), line...)
		}
		r.at.advance(line)
	}
	return rendered
}

func (r *Reader) prefix(rendered []byte, clock *clock) []byte {
	if r.begun && r.at.MidLine {
		return rendered
	}
	if !r.begun && r.request.Limit != nil {
		r.last = r.at.Lines + min(r.request.GetLimit(), math.MaxInt64-r.at.Lines)
	}
	r.begun = true
	if r.request.GetLineNumbers() {
		rendered = append(strconv.AppendInt(rendered, r.at.Lines+1, 10), ' ')
	}
	if r.request.GetTimestamps() {
		rendered = append(clock.at(r.at.Bytes).UTC().AppendFormat(rendered, timeFormat), ' ')
	}
	return rendered
}

// openSegment is the files that a reader is in.
type openSegment struct {
	start         position
	output, index *os.File
	text          io.ReaderAt
	clock         clock
}

func (o *openSegment) use(stream *Stream, segment position) (err error) {
	if o.text != nil && o.start == segment {
		return nil
	}
	if memory := stream.memory; memory != nil {
		o.start, o.text, o.clock = segment, bytes.NewReader(memory.text), clock{index: bytes.NewReader(memory.index)}
		return nil
	}
	o.close()
	if o.output, err = os.Open(stream.file(segment, "log")); err == nil {
		o.index, err = os.Open(stream.file(segment, "idx"))
	}
	o.start, o.text, o.clock = segment, o.output, clock{index: o.index}
	return err
}

func (o *openSegment) close() {
	_, _ = o.output.Close(), o.index.Close() // they were only read, or never opened
}

// Last returns up to count bytes from the end, none of them from before an offset.
func (s *Stream) Last(count, notBefore int64) []byte {
	var text bytes.Buffer
	if r, err := s.Select(&v1.LogsRequest{Offset: max(notBefore, s.Size()-count)}); err == nil {
		defer r.Close()
		_ = r.CopyTo(context.Background(), &text) // a part is better than nothing
	}
	return text.Bytes()
}
