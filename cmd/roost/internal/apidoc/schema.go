package apidoc

import (
	"maps"
	"slices"
	"strings"

	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/reflect/protoreflect"

	"github.com/roost/roost/proto/kinds"
	v1 "github.com/roost/roost/proto/roost/v1"
)

// schema is OpenAPI's Schema Object.
type schema struct {
	Ref         string             `json:"$ref,omitempty"`
	Description string             `json:"description,omitempty"`
	Type        string             `json:"type,omitempty"`
	Format      string             `json:"format,omitempty"`
	Pattern     string             `json:"pattern,omitempty"`
	Enum        []string           `json:"enum,omitempty"`
	Items       *schema            `json:"items,omitempty"`
	Required    []string           `json:"required,omitempty"`
	Properties  map[string]*schema `json:"properties,omitempty"`
	Values      *schema            `json:"additionalProperties,omitempty"`
	AllOf       []*schema          `json:"allOf,omitempty"`
	AnyOf       []*schema          `json:"anyOf,omitempty"`
}

// scalars are as protobuf's JSON has them.
var scalars = map[protoreflect.Kind]schema{
	protoreflect.BoolKind:   {Type: "boolean"},
	protoreflect.StringKind: {Type: "string"},
	protoreflect.BytesKind:  {Type: "string", Format: "byte"},
	protoreflect.Int32Kind:  {Type: "integer", Format: "int32"},
	protoreflect.Uint32Kind: {Type: "integer", Format: "int64"},
	protoreflect.Int64Kind:  {Type: "string", Pattern: "^-?[0-9]+$"},
	protoreflect.Uint64Kind: {Type: "string", Pattern: "^[0-9]+$"},
}

var wellKnown = map[protoreflect.FullName]schema{
	"google.protobuf.Timestamp": {Type: "string", Format: "date-time"},
	"google.protobuf.Duration":  {Type: "string", Description: "A duration, written in seconds as `1.5s`. A request may also say `5m` or `1h30m`."},
	"google.protobuf.FieldMask": {Type: "string", Description: "Paths of fields, joined by commas."},
}

// schemas collects those that are referred to, by name.
type schemas map[string]*schema

// refer adds a message or an enum, with all that it holds.
func (s schemas) refer(d protoreflect.Descriptor) *schema {
	name := nameOf(d)
	known, isWellKnown := wellKnown[d.FullName()]
	if isWellKnown {
		name = string(d.Name())
	}
	if s[name] == nil {
		s[name] = &known // before it is filled, since a message may hold itself
		if enum, ok := d.(protoreflect.EnumDescriptor); ok {
			known = enumSchema(enum)
		} else if message, ok := d.(protoreflect.MessageDescriptor); ok && !isWellKnown {
			known = s.messageSchema(message)
		}
	}
	return &schema{Ref: "#/components/schemas/" + name}
}

func enumSchema(enum protoreflect.EnumDescriptor) schema {
	made := schema{Type: "string", Description: commentOn(enum)}
	for i := range enum.Values().Len() {
		value := enum.Values().Get(i)
		made.Enum = append(made.Enum, string(value.Name()))
		if commentOn(value) != "" {
			made.Description += "\n- `" + string(value.Name()) + "`: " + commentOn(value)
		}
	}
	made.Description = strings.TrimSpace(made.Description)
	return made
}

func fieldsOf(message protoreflect.MessageDescriptor) (fields []protoreflect.FieldDescriptor) {
	for i := range message.Fields().Len() {
		fields = append(fields, message.Fields().Get(i))
	}
	return fields
}

// describeField returns a field's comment, and says so if the field is part of a oneof.
func describeField(field protoreflect.FieldDescriptor) string {
	group := field.ContainingOneof()
	if group == nil || group.IsSynthetic() {
		return commentOn(field)
	}
	return strings.TrimSpace(commentOn(field) + " At most one field of the group `" + string(group.Name()) + "` is set.")
}

func (s schemas) messageSchema(message protoreflect.MessageDescriptor) schema {
	made := schema{Type: "object", Description: commentOn(message), Properties: map[string]*schema{}}
	for _, field := range fieldsOf(message) {
		property, description := s.fieldSchema(field), describeField(field)
		if property.Ref != "" && description != "" {
			property = &schema{AllOf: []*schema{property}} // nothing counts beside a $ref
		}
		property.Description, made.Properties[field.JSONName()] = description, property
		if always, _ := proto.GetExtension(field.Options(), v1.E_AlwaysPresent).(bool); always {
			made.Required = append(made.Required, field.JSONName())
		}
	}
	return made
}

func (s schemas) fieldSchema(field protoreflect.FieldDescriptor) *schema {
	switch {
	case field.IsMap():
		return &schema{Type: "object", Values: s.valueSchema(field.MapValue())}
	case field.IsList():
		return &schema{Type: "array", Items: s.valueSchema(field)}
	}
	// In JSON these fields of bytes hold an object, not base64.
	held := &schema{Type: "object"}
	switch nameOf(field) {
	case "Change.event":
		for _, name := range slices.Sorted(maps.Keys(kinds.Events())) {
			held.AnyOf = append(held.AnyOf, s.refer(kinds.Events()[name].Message.Descriptor()))
		}
	case "Change.object":
		for _, kind := range kinds.All() {
			held.AnyOf = append(held.AnyOf, s.refer(kind.ObjectType().Descriptor()))
		}
	case "RehearsalStep.request":
	default:
		return s.valueSchema(field)
	}
	return held
}

func (s schemas) valueSchema(field protoreflect.FieldDescriptor) *schema {
	switch {
	case field.Enum() != nil:
		return s.refer(field.Enum())
	case field.Message() != nil:
		return s.refer(field.Message())
	}
	return new(scalars[field.Kind()])
}

// allowAbsence makes all fields optional in a message that callers send, and in those that it holds.
// The option always_present is a promise about replies only.
func (s schemas) allowAbsence(message protoreflect.MessageDescriptor, seen map[protoreflect.FullName]bool) {
	if message == nil || seen[message.FullName()] {
		return
	}
	seen[message.FullName()] = true
	if s[nameOf(message)] != nil {
		s[nameOf(message)].Required = nil
	}
	for _, field := range fieldsOf(message) {
		s.allowAbsence(field.Message(), seen)
	}
}
