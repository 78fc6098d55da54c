package apidoc

import (
	"cmp"
	"fmt"
	"maps"
	"path"
	"slices"
	"strings"

	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/reflect/protoreflect"

	"github.com/roost/roost/proto/kinds"
	v1 "github.com/roost/roost/proto/roost/v1"
)

const (
	messagesFile = "messages.md"
	eventsFile   = "events.md"

	messagesIntro = "Every object, request and reply, by proto file. Fields have their JSON names; a comment may use the snake_case form.\n" +
		"[Using the API](../guide/api.md) explains the fields that all kinds share: `name`, `wait`, `position`, `error` and those of pages."
	eventsIntro = "Every event, by proto file. An event reaches a client in the field `event` of a [Change](messages.md#change)."
)

// publicTypes returns the messages and enums that a caller can meet, in the order of their declarations.
func publicTypes(endpoints []Endpoint) []protoreflect.Descriptor {
	found := typeSet{}
	for _, r := range allRoutes(endpoints) {
		found.add(r.query, r.request.message, r.reply.message)
	}
	for _, event := range kinds.Events() {
		found.add(event.Message.Descriptor())
	}
	// No route names these: they belong to the self API, or to the CLI's output in JSON.
	for _, other := range []proto.Message{
		&v1.Self{}, &v1.SelfHold{}, &v1.SelfRelease{}, &v1.IdentityTokenRequest{}, &v1.IdentityToken{},
		&v1.ErrorReply{}, &v1.BackupReport{}, &v1.RestoreReport{}, &v1.Checkup{},
	} {
		found.add(descriptor(other))
	}
	return slices.SortedFunc(maps.Values(found), func(a, b protoreflect.Descriptor) int {
		return cmp.Or(
			cmp.Compare(a.ParentFile().Path(), b.ParentFile().Path()),
			cmp.Compare(outermost(a).Index(), outermost(b).Index()),
			cmp.Compare(a.FullName(), b.FullName()))
	})
}

type typeSet map[protoreflect.FullName]protoreflect.Descriptor

// add takes messages with all the types that their fields have. It leaves out nil and protobuf's own types.
func (s typeSet) add(messages ...protoreflect.MessageDescriptor) {
	for _, message := range messages {
		if message == nil || s[message.FullName()] != nil || message.ParentFile().Package() != kinds.Package {
			continue
		}
		if !message.IsMapEntry() {
			s[message.FullName()] = message
		}
		for _, field := range fieldsOf(message) {
			if enum := field.Enum(); enum != nil {
				s[enum.FullName()] = enum
			}
			s.add(field.Message())
		}
	}
}

// outermost returns the declaration at the top of a file that is d or holds it.
func outermost(d protoreflect.Descriptor) protoreflect.Descriptor {
	for d.Parent() != d.ParentFile() {
		d = d.Parent()
	}
	return d
}

// fileOf names the page that describes a message or an enum.
func fileOf(d protoreflect.Descriptor) string {
	if proto.HasExtension(outermost(d).Options(), v1.E_SchemaVersion) {
		return eventsFile
	}
	return messagesFile
}

func link(d protoreflect.Descriptor) string {
	return fmt.Sprintf("[`%s`](%s%s)", nameOf(d), fileOf(d), anchor(nameOf(d)))
}

func messagePages(endpoints []Endpoint) (messages, events []byte) {
	pages := map[string]*page{messagesFile: newPage("Messages", messagesIntro), eventsFile: newPage("Events", eventsIntro)}
	lastSource := map[*page]string{}
	for _, d := range publicTypes(endpoints) {
		p, source := pages[fileOf(d)], path.Base(d.ParentFile().Path())
		if lastSource[p] != source {
			p.printf("\n## %s\n", source)
			lastSource[p] = source
		}
		p.printf("\n### %s\n", nameOf(d))
		switch d := d.(type) {
		case protoreflect.MessageDescriptor:
			p.message(d)
		case protoreflect.EnumDescriptor:
			p.enum(d)
		}
	}
	return pages[messagesFile].bytes(), pages[eventsFile].bytes()
}

func (p *page) message(message protoreflect.MessageDescriptor) {
	p.paragraph(escape(commentOn(message)))
	var rows [][]string
	for _, field := range fieldsOf(message) {
		rows = append(rows, []string{code(field.JSONName()), typeOf(field), escape(describeField(field))})
	}
	if len(rows) == 0 {
		p.paragraph("It has no fields.")
	}
	p.table([]string{"Field", "Type", "Meaning"}, rows)
}

func (p *page) enum(enum protoreflect.EnumDescriptor) {
	comment := commentOn(enum)
	// A message without fields only gives its enum a name space, so its comment is about the enum.
	if parent, nested := enum.Parent().(protoreflect.MessageDescriptor); nested && parent.Fields().Len() == 0 {
		comment = cmp.Or(comment, commentOn(parent))
	}
	p.paragraph(escape(comment))
	var rows [][]string
	for i := range enum.Values().Len() {
		value := enum.Values().Get(i)
		if meaning := commentOn(value); value.Number() != 0 || meaning != "" {
			rows = append(rows, []string{code(string(value.Name())), escape(meaning)})
		}
	}
	p.table([]string{"Value", "Meaning"}, rows)
}

func typeOf(field protoreflect.FieldDescriptor) string {
	switch {
	case field.IsMap():
		return "map of " + valueTypeOf(field.MapValue())
	case field.IsList():
		return "list of " + valueTypeOf(field)
	}
	return valueTypeOf(field)
}

func valueTypeOf(field protoreflect.FieldDescriptor) string {
	switch message := field.Message(); {
	case field.Enum() != nil:
		return link(field.Enum())
	case message == nil:
		return field.Kind().String()
	case message.ParentFile().Package() == kinds.Package:
		return link(message)
	default:
		return strings.ToLower(string(message.Name()))
	}
}
