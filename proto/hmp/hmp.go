// Package hmp is the framing of a terminal's socket, HMP version 1: a type byte, a
// little-endian uint32 length, and the payload.
package hmp

import (
	"bytes"
	"encoding/binary"
	"fmt"
	"io"
)

// MaxPayload bounds one frame.
const MaxPayload = 16 << 20

// Type says what a frame holds.
type Type byte

// The types. A client sends Input, EndInput and Resize, and a server all but the first two.
const (
	// Hello comes first: JSON with version, width and height.
	Hello Type = iota + 1
	// StateSync follows it, and is empty.
	StateSync
	Output
	Input
	Resize
	// Exit is the last.
	Exit
	// The rest are only for a command that is run in an actor. ErrorOutput is its stderr.
	ErrorOutput
	// EndInput is a client's, and is empty.
	EndInput
	// Failure stands in place of Exit: an error reply in JSON.
	Failure
)

// Frame is one message.
type Frame struct {
	Type    Type
	Payload []byte
}

// Size is a terminal's, in characters.
type Size struct {
	Width, Height uint32
}

// Read returns io.EOF only between two frames.
func Read(from io.Reader) (Frame, error) { return ReadAtMost(from, MaxPayload) }

// ReadAtMost is Read with a lower limit on the payload.
func ReadAtMost(from io.Reader, limit int64) (Frame, error) {
	var header [5]byte
	if _, err := io.ReadFull(from, header[:]); err != nil {
		return Frame{}, err
	}
	length := int64(binary.LittleEndian.Uint32(header[1:]))
	if length > limit {
		return Frame{}, fmt.Errorf("a frame of %d bytes is over the limit of %d", length, limit)
	}
	// The buffer grows with what arrives, not with what is announced.
	var payload bytes.Buffer
	if n, err := payload.ReadFrom(io.LimitReader(from, length)); err != nil {
		return Frame{}, err
	} else if n < length {
		return Frame{}, io.ErrUnexpectedEOF
	}
	return Frame{Type(header[0]), payload.Bytes()}, nil
}

// Send writes the frame with one call, so that two senders cannot mix theirs.
func (f Frame) Send(to io.Writer) error {
	_, err := to.Write(append(binary.LittleEndian.AppendUint32([]byte{byte(f.Type)}, uint32(len(f.Payload))), f.Payload...))
	return err
}

// HelloFrame opens a connection.
func HelloFrame(size Size) Frame {
	return Frame{Hello, fmt.Appendf(nil, `{"version":1,"width":%d,"height":%d}`, size.Width, size.Height)}
}

// ResizeFrame asks for a size, or tells of one.
func ResizeFrame(size Size) Frame {
	return Frame{Resize, binary.LittleEndian.AppendUint32(binary.LittleEndian.AppendUint32(nil, size.Width), size.Height)}
}

// ExitFrame tells of the program's end. The code is -1 if there is none.
func ExitFrame(code int32) Frame {
	return Frame{Exit, binary.LittleEndian.AppendUint32(nil, uint32(code))}
}

// Size reads a Resize frame.
func (f Frame) Size() (size Size, err error) {
	_, err = binary.Decode(f.Payload, binary.LittleEndian, &size)
	return size, err
}

// ExitCode reads an Exit frame.
func (f Frame) ExitCode() (code int32, err error) {
	_, err = binary.Decode(f.Payload, binary.LittleEndian, &code)
	return code, err
}
