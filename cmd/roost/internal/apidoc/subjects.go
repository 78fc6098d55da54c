package apidoc

import (
	"fmt"
	"maps"
	"slices"
	"strings"

	"google.golang.org/protobuf/reflect/protoreflect"

	"github.com/roost/roost/proto/kinds"
	"github.com/roost/roost/proto/subjects"
)

const subjectsIntro = "# Subjects\n\n" +
	"Every NATS subject, with its messages. `make generate` writes this page from the registry and the proto files.\n" +
	"[API](api.md) has the rules that all share, and [openapi.json](openapi.json) has each field. In a list or in\n" +
	"`changes`, the tenant `_` means all that the token reaches.\n"

// Subjects returns the reference of NATS subjects, in Markdown.
func Subjects(endpoints []Endpoint) []byte {
	page, events := []byte(subjectsIntro), eventsByKind()
	table := func(belongs func(Endpoint) bool) {
		page = append(page, "\n| Subject | Request | Its fields | Reply |\n|---|---|---|---|\n"...)
		for _, e := range endpoints {
			if belongs(e) {
				page = fmt.Appendf(page, "| `%s` | %s | %s | %s |\n", e.Subject("<tenant>"), explained(e.Request), fieldNames(e.Request), link(e.Reply))
			}
		}
	}
	for _, kind := range kinds.All() {
		page = fmt.Appendf(page, "\n## %s\n\n%s\n", kind, explained(kind.ObjectType().Descriptor()))
		table(func(e Endpoint) bool { return e.Kind == kind })
		changes := kind.Ref("<tenant>", "<name>")
		if kind.Global() {
			changes.Tenant = ""
		}
		page = fmt.Appendf(page, "\nEvents on `%s`: %s.\n", subjects.Change(changes), strings.Join(events[kind], ", "))
	}
	page = append(page, "\n## Across kinds\n"...)
	table(func(e Endpoint) bool { return !e.OfAKind() })
	if others := events[""]; len(others) > 0 {
		page = fmt.Appendf(page, "\nFurther events, each on the subject of the object that it happens to: %s.\n", strings.Join(others, ", "))
	}
	return page
}

func link(message protoreflect.MessageDescriptor) string {
	return fmt.Sprintf("[`%s`](../proto/%s)", nameOf(message), message.ParentFile().Path())
}

func explained(message protoreflect.MessageDescriptor) string {
	if comment := commentOn(message); comment != "" {
		return link(message) + ": " + strings.NewReplacer("|", `\|`, "<", `\<`).Replace(comment)
	}
	return link(message)
}

func fieldNames(message protoreflect.MessageDescriptor) string {
	var names []string
	for _, field := range fieldsOf(message) {
		names = append(names, "`"+field.JSONName()+"`")
	}
	return strings.Join(names, ", ")
}

// eventsByKind has links, under the kind whose message an event is named for, or under none.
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
