package cli

import (
	"cmp"
	"fmt"

	"google.golang.org/protobuf/proto"

	"github.com/roost/roost/proto/codec"
	"github.com/roost/roost/proto/kinds"
	v1 "github.com/roost/roost/proto/roost/v1"
)

func (a *app) printHistory(changes []*v1.Change) error {
	rows := make([][]cell, len(changes))
	for i, change := range changes {
		rows[i] = []cell{
			{"POSITION", fmt.Sprint(change.GetPosition())}, {"TIME", timeOf(change)},
			{"EVENT", change.GetType()}, {"BY", change.GetPrincipal()}, {"DETAILS", details(change)},
		}
	}
	return a.printTable(rows)
}

// printChange prints one line, or one YAML document, for each change of a watch.
func (a *app) printChange(change *v1.Change) error {
	if a.format != formatTable {
		return a.printNext(change)
	}
	_, err := fmt.Fprintln(a.out, printable(fmt.Sprintf("%d  %s  %s  %s  %s", change.GetPosition(), timeOf(change), refOfChange(change), change.GetType(), details(change))))
	return err
}

// printNext prints one of a stream of messages, as a line of JSON or a document of YAML.
func (a *app) printNext(message proto.Message) error {
	if a.format == formatYAML {
		_, err := fmt.Fprintln(a.out, "---")
		return cmp.Or(err, a.printMessage(message))
	}
	text, err := codec.MarshalJSON(message)
	if err == nil {
		_, err = fmt.Fprintln(a.out, escaped(string(text), jsonEscape))
	}
	return err
}

func refOfChange(change *v1.Change) kinds.Ref {
	return kinds.Kind(change.GetKind()).Ref(change.GetTenant(), change.GetName())
}

// timeOf has microseconds, since a millisecond can hold several commits and --at must tell them apart.
func timeOf(change *v1.Change) string {
	return change.GetTime().AsTime().Local().Format("2006-01-02 15:04:05.000000")
}

// details is an event's payload in brief, or empty if this build cannot read it.
func details(change *v1.Change) string {
	schema, known := kinds.Events()[kinds.EventType(change.GetType())]
	if !known || len(change.GetEvent()) == 0 {
		return ""
	}
	text, _ := codec.JSON.Encode(schema.Message.Descriptor(), change.GetEvent())
	return string(text)
}
