package apidoc

import (
	"maps"
	"slices"
	"strings"

	"google.golang.org/protobuf/reflect/protoreflect"

	"github.com/roost/roost/proto/kinds"
	"github.com/roost/roost/proto/subjects"
)

const subjectsIntro = "Every NATS subject, with its messages. [Using the API](../guide/api.md) has the rules that all share.\n" +
	"In a list or in `changes`, the tenant `_` means all that the token reaches."

// Subjects returns the reference of NATS subjects, in Markdown.
func Subjects(endpoints []Endpoint) []byte {
	p, events := newPage("NATS subjects", subjectsIntro), eventsByKind()
	table := func(belongs func(Endpoint) bool) {
		var rows [][]string
		for _, e := range endpoints {
			if belongs(e) {
				rows = append(rows, []string{code(e.Subject("<tenant>")), link(e.Request), fieldNames(e.Request), link(e.Reply)})
			}
		}
		p.table([]string{"Subject", "Request", "Its fields", "Reply"}, rows)
	}
	for _, kind := range kinds.All() {
		object := kind.ObjectType().Descriptor()
		p.printf("\n## %s\n\n%s: %s\n", kind, link(object), escape(commentOn(object)))
		table(func(e Endpoint) bool { return e.Kind == kind })
		changes := kind.Ref("<tenant>", "<name>")
		if kind.Global() {
			changes.Tenant = ""
		}
		p.printf("\nEvents on `%s`: %s.\n", subjects.Change(changes), strings.Join(events[kind], ", "))
	}
	p.printf("\n## Across kinds\n")
	table(func(e Endpoint) bool { return !e.OfAKind() })
	if others := events[""]; len(others) > 0 {
		p.printf("\nFurther events, each on the subject of the object that it happens to: %s.\n", strings.Join(others, ", "))
	}
	return p.bytes()
}

func fieldNames(message protoreflect.MessageDescriptor) string {
	var names []string
	for _, field := range fieldsOf(message) {
		names = append(names, code(field.JSONName()))
	}
	return strings.Join(names, ", ")
}

// eventsByKind returns links to the events. An event is listed under the kind whose name it starts with, or else under "".
func eventsByKind() map[kinds.Kind][]string {
	links := map[kinds.Kind][]string{}
	for _, name := range slices.Sorted(maps.Keys(kinds.Events())) {
		var owner kinds.Kind
		for _, kind := range kinds.All() {
			if strings.HasPrefix(string(name), nameOf(kind.ObjectType().Descriptor())) {
				owner = kind
			}
		}
		links[owner] = append(links[owner], link(kinds.Events()[name].Message.Descriptor()))
	}
	return links
}
