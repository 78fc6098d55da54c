package codec

import "google.golang.org/protobuf/encoding/protowire"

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
