package codec

import (
	"slices"
	"strconv"

	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/reflect/protoreflect"

	"github.com/roost/roost/proto/apierr"
)

// Fill sets message from an Object node and adds each faulty field to faults.
func Fill(message proto.Message, root Node, faults *apierr.Faults) {
	filler{faults}.message(message.ProtoReflect(), &root, "")
}

// FieldPath is the path of a field inside the message at parent.
func FieldPath(parent, field string) string {
	if parent == "" {
		return field
	}
	return parent + "." + field
}

// IndexPath is the path of an element of the list at parent.
func IndexPath(parent string, index int) string {
	return parent + "[" + strconv.Itoa(index) + "]"
}

// KeyPath is the path of an entry of the map at parent.
func KeyPath(parent, key string) string {
	return parent + "[" + apierr.Clip(key) + "]"
}

type filler struct {
	faults *apierr.Faults
}

func (f filler) message(message protoreflect.Message, node *Node, path string) {
	if node.Kind != Object {
		f.faults.Add(path, "must be an object, not %s", node.describe())
		return
	}
	fields := message.Descriptor().Fields()
	seen := make([]protoreflect.FieldNumber, 0, 8)
	for i := 0; i < len(node.Children) && !f.faults.Full(); i++ {
		child := &node.Children[i]
		field := fields.ByJSONName(child.Key)
		if field == nil {
			field = fields.ByName(protoreflect.Name(child.Key))
		}
		if field == nil {
			f.faults.Add(FieldPath(path, apierr.Clip(child.Key)), "unknown field; %s", apierr.Suggest(child.Key, jsonNames(fields)))
			continue
		}
		fieldPath := FieldPath(path, field.JSONName())
		if slices.Contains(seen, field.Number()) {
			f.faults.Add(fieldPath, "is given twice")
			continue
		}
		seen = append(seen, field.Number())
		if child.Kind != Null {
			f.field(message, field, child, fieldPath)
		}
	}
}

func (f filler) field(message protoreflect.Message, field protoreflect.FieldDescriptor, node *Node, path string) {
	if choice := field.ContainingOneof(); choice != nil {
		if rival := message.WhichOneof(choice); rival != nil {
			f.faults.Add(path, "cannot be given together with %s", rival.JSONName())
			return
		}
	}
	switch {
	case field.IsMap():
		f.entries(message.Mutable(field).Map(), field.MapValue(), node, path)
	case field.IsList():
		f.elements(message.Mutable(field).List(), field, node, path)
	default:
		message.Set(field, f.value(message.NewField(field), field, node, path))
	}
}

func (f filler) elements(list protoreflect.List, field protoreflect.FieldDescriptor, node *Node, path string) {
	if node.Kind != Array {
		f.faults.Add(path, "must be a list, not %s", node.describe())
		return
	}
	for i := range node.Children {
		// A faulty element keeps its place, so that later checks name the right index.
		list.Append(f.value(list.NewElement(), field, &node.Children[i], IndexPath(path, i)))
	}
}

func (f filler) entries(entries protoreflect.Map, field protoreflect.FieldDescriptor, node *Node, path string) {
	if node.Kind != Object {
		f.faults.Add(path, "must be an object, not %s", node.describe())
		return
	}
	for i := range node.Children {
		child := &node.Children[i]
		key := protoreflect.ValueOfString(child.Key).MapKey()
		if entries.Has(key) {
			f.faults.Add(KeyPath(path, child.Key), "is given twice")
			continue
		}
		entries.Set(key, f.value(entries.NewValue(), field, child, KeyPath(path, child.Key)))
	}
}

// value returns what node stands for, or blank if it is faulty.
func (f filler) value(blank protoreflect.Value, field protoreflect.FieldDescriptor, node *Node, path string) protoreflect.Value {
	if mask, isMask := asFieldMask(blank, field); isMask && node.Kind != Object {
		f.fieldMask(mask, node, path)
		return blank
	}
	if field.Message() != nil && !isTime(field.Message()) {
		f.message(blank.Message(), node, path)
		return blank
	}
	value, err := parseScalar(field, node)
	if err != nil {
		f.faults.Check(path, err)
		return blank
	}
	return value
}

func jsonNames(fields protoreflect.FieldDescriptors) []string {
	known := make([]string, fields.Len())
	for i := range known {
		known[i] = fields.Get(i).JSONName()
	}
	return known
}
