package manifest

import (
	"slices"

	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/reflect/protoreflect"
	"google.golang.org/protobuf/types/known/fieldmaskpb"

	"github.com/roost/roost/proto/codec"
	"github.com/roost/roost/proto/kinds"
	v1 "github.com/roost/roost/proto/roost/v1"
	"github.com/roost/roost/proto/syntax/sandboxes"
)

// Settable copies the parts that a caller sets, from an object or from its create: labels, annotations and spec.
func Settable(from kinds.Object, kind kinds.Kind) kinds.Object {
	object := kind.New()
	source, result := from.ProtoReflect(), object.ProtoReflect()
	fields := result.Descriptor().Fields()
	metadata := &v1.Metadata{Labels: from.GetMetadata().GetLabels(), Annotations: from.GetMetadata().GetAnnotations()}
	proto.Merge(result.Mutable(fields.ByName("metadata")).Message().Interface(), metadata)
	proto.Merge(result.Mutable(fields.ByName("spec")).Message().Interface(), source.Get(source.Descriptor().Fields().ByName("spec")).Message().Interface())
	for _, sandbox := range sandboxes.WithImages(object) {
		sandbox.ImageByTenant = false // the server sets it
	}
	return object
}

// Differences returns the path of each field in which an object is not as the document describes it.
func (d *Document) Differences(object kinds.Object) []string {
	return differences("", Settable(d.Request, d.Kind).ProtoReflect(), Settable(object, d.Kind).ProtoReflect())
}

func differences(parent string, a, b protoreflect.Message) (paths []string) {
	fields := a.Descriptor().Fields()
	for i := range fields.Len() {
		field := fields.Get(i)
		path := codec.FieldPath(parent, field.JSONName())
		switch nested := field.Message() != nil && !field.IsList() && !field.IsMap() && field.Message().ParentFile().Package() == a.Descriptor().ParentFile().Package(); {
		case nested && a.Has(field) && b.Has(field):
			paths = append(paths, differences(path, a.Get(field).Message(), b.Get(field).Message())...)
		case a.Has(field) != b.Has(field) || !a.Get(field).Equal(b.Get(field)):
			paths = append(paths, path)
		}
	}
	return paths
}

// Update is the command that makes an object as the document describes it. The kind must have
// one. It holds for that object alone, whatever uid or version the document has.
func (d *Document) Update(existing kinds.Object) proto.Message {
	settable, update := Settable(d.Request, d.Kind), d.Kind.UpdateType().New()
	settable.GetMetadata().Uid = existing.GetMetadata().GetUid()
	wanted, fields := settable.ProtoReflect(), update.Descriptor().Fields()
	update.Set(fields.ByName("name"), protoreflect.ValueOfString(d.Request.GetMetadata().GetName()))
	for _, name := range []protoreflect.Name{"metadata", "spec"} {
		update.Set(fields.ByName(name), wanted.Get(wanted.Descriptor().Fields().ByName(name)))
	}
	// The mask has all that differs, so that the server names what cannot change.
	if field := fields.ByName("update_mask"); field != nil {
		mask, changed := &fieldmaskpb.FieldMask{Paths: []string{"metadata.labels", "metadata.annotations"}}, d.Differences(existing)
		parts := wanted.Descriptor().Fields().ByName("spec").Message().Fields()
		for i := range parts.Len() {
			if part := "spec." + parts.Get(i).JSONName(); slices.ContainsFunc(changed, func(path string) bool { return Within(path, part) }) {
				mask.Paths = append(mask.Paths, part)
			}
		}
		update.Set(field, protoreflect.ValueOfMessage(mask.ProtoReflect()))
	}
	return update.Interface()
}

// Within reports whether a path is that of a field, or of one inside it.
func Within(path, field string) bool {
	return path == field || len(path) > len(field) && path[:len(field)+1] == field+"."
}
