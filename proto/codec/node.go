package codec

import (
	"bytes"
	"errors"
	"io"
	"sync"

	"github.com/go-json-experiment/json/jsontext"
	"google.golang.org/protobuf/encoding/protowire"

	"github.com/roost/roost/proto/apierr"
	v1 "github.com/roost/roost/proto/roost/v1"
)

// NodeKind is the shape of a Node.
type NodeKind int

// The shapes of a Node.
const (
	Null NodeKind = iota
	String
	Number
	Bool
	// Plain is a scalar whose syntax gives it no type, as in YAML or a URL's
	// query: the field that it fills decides.
	Plain
	Array
	Object
)

// Node is a parsed value of JSON, YAML or a URL's query, before it meets a descriptor.
type Node struct {
	Kind NodeKind
	// Key is the node's name in its parent Object.
	Key string
	// Text is a scalar as it was written, without quotes.
	Text     string
	Children []Node
	// Line is where a file has the node, if it came from one.
	Line int
}

func (n *Node) describe() string {
	switch n.Kind {
	case Null:
		return "null"
	case Array:
		return "a list"
	case Object:
		return "an object"
	case Number, Bool:
		return apierr.Clip(n.Text)
	default:
		return apierr.Quote(n.Text)
	}
}

var decoders = sync.Pool{New: func() any { return new(jsontext.Decoder) }}

// ParseJSON reads one JSON value.
func ParseJSON(body []byte) (Node, error) {
	decoder, _ := decoders.Get().(*jsontext.Decoder)
	defer decoders.Put(decoder)
	// Fill reports a repeated name, with its path and beside the other faults.
	decoder.Reset(bytes.NewBuffer(body), jsontext.AllowDuplicateNames(true))
	root, err := readNode(decoder)
	if err == nil {
		if _, rest := decoder.ReadToken(); !errors.Is(rest, io.EOF) {
			err = errors.New("more follows the first value")
		}
	}
	if errors.Is(err, errTooDeep) {
		return Node{}, apierr.New(v1.Error_INVALID_ARGUMENT, "the body is nested too deeply: the limit is %d levels", MaxDepth)
	}
	if syntax, ok := errors.AsType[*jsontext.SyntacticError](err); ok {
		return Node{}, apierr.New(v1.Error_INVALID_ARGUMENT, "the body is not JSON: %v, at byte %d", syntax.Err, syntax.ByteOffset)
	}
	if err != nil {
		return Node{}, apierr.New(v1.Error_INVALID_ARGUMENT, "the body is not JSON: %v", err)
	}
	return root, nil
}

var errTooDeep = errors.New("nested too deeply")

func readNode(decoder *jsontext.Decoder) (Node, error) {
	token, err := decoder.ReadToken()
	if err != nil {
		return Node{}, err
	}
	switch token.Kind() {
	case '"':
		return Node{Kind: String, Text: token.String()}, nil
	case '0':
		return Node{Kind: Number, Text: token.String()}, nil
	case 't', 'f':
		return Node{Kind: Bool, Text: token.String()}, nil
	case '[':
		return readChildren(decoder, Array, ']')
	case '{':
		return readChildren(decoder, Object, '}')
	default:
		return Node{Kind: Null}, nil
	}
}

func readChildren(decoder *jsontext.Decoder, kind NodeKind, end jsontext.Kind) (Node, error) {
	node := Node{Kind: kind}
	if decoder.StackDepth() > MaxDepth {
		return node, errTooDeep
	}
	for decoder.PeekKind() != end {
		var key string
		if kind == Object {
			token, err := decoder.ReadToken()
			if err != nil {
				return node, err
			}
			key = token.String()
		}
		child, err := readNode(decoder)
		if err != nil {
			return node, err
		}
		child.Key = key
		node.Children = append(node.Children, child)
	}
	_, err := decoder.ReadToken()
	return node, err
}

// Child returns the first child of an Object that has the key, or nil. The node may be nil.
func (n *Node) Child(key string) *Node {
	if n == nil || n.Kind != Object {
		return nil
	}
	for i := range n.Children {
		if n.Children[i].Key == key {
			return &n.Children[i]
		}
	}
	return nil
}

// CountFields counts the fields and list elements of a message in wire form, as far as it is well formed.
func CountFields(wire []byte) (count int) {
	for len(wire) > 0 {
		_, _, length := protowire.ConsumeField(wire)
		if length < 0 {
			break
		}
		wire, count = wire[length:], count+1
	}
	return count
}
