package codec

import (
	"strings"

	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/reflect/protoreflect"
	"google.golang.org/protobuf/types/known/fieldmaskpb"
)

const fieldMaskName protoreflect.FullName = "google.protobuf.FieldMask"

func asFieldMask(blank protoreflect.Value, field protoreflect.FieldDescriptor) (*fieldmaskpb.FieldMask, bool) {
	if field.Message() == nil {
		return nil, false
	}
	mask, ok := blank.Message().Interface().(*fieldmaskpb.FieldMask)
	return mask, ok
}

// fieldMask takes a list of paths as well as protobuf's own form, paths joined by commas.
func (f filler) fieldMask(mask *fieldmaskpb.FieldMask, node *Node, path string) {
	parts := []Node{*node}
	if node.Kind == Array {
		parts = node.Children
	}
	for _, part := range parts {
		if part.Kind != String && part.Kind != Plain {
			f.faults.Add(path, "must be paths joined by commas, or a list of paths, not %s", part.describe())
		}
		mask.Paths = append(mask.Paths, strings.FieldsFunc(part.Text, func(r rune) bool { return r == ',' || r == ' ' })...)
	}
}

// fieldMask spells the paths as they were given. Protojson would refuse one in camelCase, which the decoder takes.
func (w *jsonWriter) fieldMask(wire []byte) {
	mask := &fieldmaskpb.FieldMask{}
	w.fail(proto.Unmarshal(wire, mask))
	w.text([]byte(strings.Join(mask.GetPaths(), ",")))
}
