package codec

import (
	"google.golang.org/protobuf/encoding/protowire"
)

// Every kind's reply and list use the same field numbers, so the server builds
// them around stored objects without unmarshalling those.
const (
	replyPosition protowire.Number = 1
	replyError    protowire.Number = 2
	replyObject   protowire.Number = 3

	listItems     protowire.Number = 1
	listNextToken protowire.Number = 2
	listPosition  protowire.Number = 3
)

// ReplyWire assembles any kind's reply from parts in wire form. Failure and object
// may be nil; details are the reply's own further fields.
func ReplyWire(position uint64, failure, object, details []byte) []byte {
	wire := appendNumber(make([]byte, 0, 24+len(failure)+len(object)+len(details)), replyPosition, position)
	if failure != nil {
		wire = AppendField(wire, replyError, failure)
	}
	if object != nil {
		wire = AppendField(wire, replyObject, object)
	}
	return append(wire, details...)
}

// ListWire assembles any kind's list from items in wire form.
func ListWire(items [][]byte, nextToken string, position uint64) []byte {
	size := 24 + len(nextToken)
	for _, item := range items {
		size += 4 + len(item)
	}
	wire := make([]byte, 0, size)
	for _, item := range items {
		wire = AppendField(wire, listItems, item)
	}
	return appendNumber(AppendField(wire, listNextToken, []byte(nextToken)), listPosition, position)
}

func appendNumber(wire []byte, field protowire.Number, number uint64) []byte {
	return protowire.AppendVarint(protowire.AppendTag(wire, field, protowire.VarintType), number)
}

// AppendField adds a message or text, in wire form, as a field.
func AppendField(wire []byte, field protowire.Number, value []byte) []byte {
	return protowire.AppendBytes(protowire.AppendTag(wire, field, protowire.BytesType), value)
}
