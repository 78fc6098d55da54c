// Package codec reads and writes the API's messages. The API and manifests
// share its decoder, which follows descriptors, is generous about spelling and
// reports all faults at once.
package codec

import (
	"bytes"
	"strings"
	"unicode/utf8"

	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/reflect/protoreflect"

	"github.com/roost/roost/proto/apierr"
	v1 "github.com/roost/roost/proto/roost/v1"
)

// Limits on a request.
const (
	MaxBodyBytes = 1 << 20
	MaxDepth     = 32
)

// Format is the encoding of a body, named by its content type.
type Format string

// The formats.
const (
	JSON     Format = "application/json"
	Protobuf Format = "application/protobuf"
)

// FormatOf reads a Content-Type. All that is not protobuf is JSON, because
// curl labels a plain body as a form.
func FormatOf(contentType string) Format {
	mediaType, _, _ := strings.Cut(contentType, ";")
	switch strings.ToLower(strings.TrimSpace(mediaType)) {
	case string(Protobuf), "application/x-protobuf":
		return Protobuf
	}
	return JSON
}

// Decode fills message from body and adds each faulty field to faults. It
// returns an error, always INVALID_ARGUMENT, only if body cannot be read at all.
// An empty body is an empty message.
func (f Format) Decode(body []byte, message proto.Message, faults *apierr.Faults) error {
	if len(body) > MaxBodyBytes {
		return apierr.New(v1.Error_INVALID_ARGUMENT, "the body is too large: the limit is %d bytes", MaxBodyBytes)
	}
	if f == Protobuf {
		if err := (proto.UnmarshalOptions{RecursionLimit: MaxDepth}).Unmarshal(body, message); err != nil {
			return apierr.New(v1.Error_INVALID_ARGUMENT, "the body is not a protobuf %s: %v", message.ProtoReflect().Descriptor().Name(), err)
		}
		CheckKnown(message.ProtoReflect().Descriptor(), body, faults)
		return nil
	}
	// Plain UTF-8, as nearly every body is, needs no copy.
	if body = bytes.TrimPrefix(body, []byte("\ufeff")); !utf8.Valid(body) {
		var err error
		if body, err = ToUTF8(body); err != nil {
			return apierr.New(v1.Error_INVALID_ARGUMENT, "the body %v", err)
		}
	}
	if len(bytes.TrimSpace(body)) == 0 {
		return nil
	}
	root, err := ParseJSON(body)
	if err != nil {
		return err
	}
	if root.Kind != Object {
		return apierr.New(v1.Error_INVALID_ARGUMENT, "the body must be a JSON object, not %s", root.describe())
	}
	Fill(message, root, faults)
	return nil
}

// Encode turns a message in wire form into the format.
func (f Format) Encode(descriptor protoreflect.MessageDescriptor, wire []byte) ([]byte, error) {
	if f == Protobuf {
		return wire, nil
	}
	return AppendJSON(make([]byte, 0, 2*len(wire)+192), descriptor, wire)
}

// EncodeError returns the reply that holds only an error.
func (f Format) EncodeError(failure *v1.Error) []byte {
	clean := apierr.Clean(failure)
	reply := &v1.ErrorReply{Error: clean}
	wire, err := Marshal(reply)
	if err != nil {
		clean.Fields = nil
		wire, _ = Marshal(reply)
	}
	body, _ := f.Encode(reply.ProtoReflect().Descriptor(), wire)
	return body
}

// Marshal returns the wire form that views store and AppendJSON reads: equal
// messages give equal bytes.
func Marshal(message proto.Message) ([]byte, error) {
	return proto.MarshalOptions{Deterministic: true}.Marshal(message)
}

// Append is Marshal onto the end of a buffer.
func Append(buffer []byte, message proto.Message) ([]byte, error) {
	return proto.MarshalOptions{Deterministic: true}.MarshalAppend(buffer, message)
}

// MarshalJSON returns a message as the API shows it.
func MarshalJSON(message proto.Message) ([]byte, error) {
	wire, err := Marshal(message)
	if err != nil {
		return nil, err
	}
	return JSON.Encode(message.ProtoReflect().Descriptor(), wire)
}
