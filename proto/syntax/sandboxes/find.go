package sandboxes

import (
	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/reflect/protoreflect"

	v1 "github.com/roost/roost/proto/roost/v1"
)

// WithImages returns each sandbox that names an image, wherever in a message it is.
func WithImages(message proto.Message) (found []*v1.Sandbox) {
	if sandbox, ok := message.(*v1.Sandbox); ok && sandbox.GetImage() != "" {
		return []*v1.Sandbox{sandbox}
	}
	if message == nil {
		return nil
	}
	visit := func(value protoreflect.Value) { found = append(found, WithImages(value.Message().Interface())...) }
	message.ProtoReflect().Range(func(field protoreflect.FieldDescriptor, value protoreflect.Value) bool {
		switch {
		case field.Message() == nil, field.IsMap() && field.MapValue().Message() == nil:
		case field.IsMap():
			value.Map().Range(func(_ protoreflect.MapKey, entry protoreflect.Value) bool {
				visit(entry)
				return true
			})
		case field.IsList():
			for i := range value.List().Len() {
				visit(value.List().Get(i))
			}
		default:
			visit(value)
		}
		return true
	})
	return found
}
