package cli

import (
	"cmp"
	"fmt"
	"io"
	"strconv"
	"strings"
	"time"
	"unicode/utf8"

	"google.golang.org/protobuf/proto"

	"github.com/roost/roost/proto/apierr"
	"github.com/roost/roost/proto/codec"
	"github.com/roost/roost/proto/kinds"
	v1 "github.com/roost/roost/proto/roost/v1"
	"github.com/roost/roost/proto/selector"
)

type cell struct {
	heading, text string
}

// ownCells are a kind's columns beyond name, state, age and message.
func ownCells(object kinds.Object) []cell {
	switch o := object.(type) {
	case *v1.Actor:
		return []cell{{"TEMPLATE", templateCell(o)}, {"WORKER", o.GetStatus().GetWorker()}, {"SNAPSHOT", o.GetStatus().GetLatestSnapshot()}}
	case *v1.Template:
		return []cell{{"ACCESS", cmp.Or(o.GetSpec().GetAccess(), v1.TemplateSpec_PRIVATE).String()}, commandCell(o.GetSpec().GetExecutable())}
	case *v1.Executable:
		return executableCells(o)
	case *v1.ReplicaSet:
		status := o.GetStatus()
		return []cell{
			{"HEALTH", status.GetHealthStatus().String()}, {"WANTED", fmt.Sprint(o.GetSpec().Wanted())}, {"RUNNING", fmt.Sprint(status.GetRunningReplicas())},
			{"HEALTHY", fmt.Sprint(status.GetHealthyReplicas())}, {"RESTARTS", fmt.Sprint(status.GetRestarts())},
		}
	case *v1.Application:
		return applicationCells(o.GetStatus())
	case *v1.Pool:
		return poolCells(o)
	case *v1.Item:
		return itemCells(o)
	case *v1.Snapshot:
		return []cell{{"ACTOR", o.GetSpec().GetActor()}, {"TEMPLATE", o.GetSpec().GetTemplate()}, {"BYTES", strconv.FormatUint(o.GetSpec().GetContent().GetSizeBytes(), 10)}}
	case *v1.Token:
		return tokenCells(o)
	case *v1.Tag:
		return []cell{{"SNAPSHOT", o.GetSpec().GetSnapshot()}, {"SCOPE", o.GetSpec().GetScope().String()}}
	case *v1.Operation:
		return operationCells(o)
	case *v1.Tenant:
		return tenantCells(o)
	case *v1.Worker:
		return []cell{{"SLOTS", fmt.Sprint(o.GetSpec().GetSlots())}, {"LABELS", selector.Equal(o.GetMetadata().GetLabels()).String()}}
	default:
		return nil
	}
}

func commandCell(spec *v1.ExecutableSpec) cell {
	return cell{"COMMAND", apierr.Clip(strings.Join(append([]string{spec.GetExecutablePath()}, spec.GetArgs()...), " "))}
}

func executableCells(run *v1.Executable) []cell {
	status := run.GetStatus()
	var pid, exit, restarts string
	var ports []string
	if status.GetPid() != 0 && !status.GetState().Ended() {
		pid = fmt.Sprint(status.GetPid())
	}
	if status.ExitCode != nil {
		exit = fmt.Sprint(status.GetExitCode())
	}
	if status.GetReplica() != nil {
		restarts = fmt.Sprint(status.GetReplica().GetRestarts())
	}
	for _, port := range status.GetPorts() {
		ports = append(ports, fmt.Sprintf("%s=%d", port.GetName(), port.GetPort()))
	}
	return []cell{{"HEALTH", status.GetHealthStatus().String()}, {"PID", pid}, {"EXIT", exit}, {"RESTARTS", restarts}, {"PORTS", strings.Join(ports, ",")}}
}

func (a *app) printObjects(kind kinds.Kind, objects []kinds.Object, withTenant bool) error {
	rows := make([][]cell, len(objects))
	for i, object := range objects {
		rows[i] = rowOf(kind, object, withTenant)
	}
	return a.printTable(rows)
}

func rowOf(kind kinds.Kind, object kinds.Object, withTenant bool) (row []cell) {
	metadata := object.GetMetadata()
	if withTenant {
		row = append(row, cell{"TENANT", metadata.GetTenant()})
	}
	row = append(row, cell{"NAME", metadata.GetName()})
	state, message := kind.Status(object)
	if state != "" {
		row = append(row, cell{"STATE", state})
	}
	row = append(append(row, ownCells(object)...), cell{"AGE", age(time.Since(metadata.GetCreateTime().AsTime()))})
	if state != "" {
		row = append(row, cell{"MESSAGE", message})
	}
	return row
}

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

func timeOf(change *v1.Change) string {
	return change.GetTime().AsTime().Local().Format("2006-01-02 15:04:05.000")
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

func (a *app) printTable(rows [][]cell) error { return (&table{to: a.out}).print(rows...) }

// table keeps its columns from one print to the next, and widens them as needed.
type table struct {
	to     io.Writer
	widths []int
}

func (t *table) print(rows ...[]cell) error {
	var lines [][]string
	for _, row := range rows {
		headings, texts := make([]string, len(row)), make([]string, len(row))
		for i, c := range row {
			headings[i], texts[i] = c.heading, cmp.Or(printable(c.text), "-")
		}
		if t.widths == nil && lines == nil {
			lines = append(lines, headings)
		}
		lines = append(lines, texts)
	}
	for _, line := range lines {
		t.widths = append(t.widths, make([]int, max(0, len(line)-len(t.widths)))...)
		for i, text := range line {
			t.widths[i] = max(t.widths[i], utf8.RuneCountInString(text))
		}
	}
	var all strings.Builder
	for _, line := range lines {
		for i, text := range line {
			if all.WriteString(text); i < len(line)-1 {
				all.WriteString(strings.Repeat(" ", t.widths[i]-utf8.RuneCountInString(text)+2))
			}
		}
		all.WriteString("\n")
	}
	_, err := io.WriteString(t.to, all.String())
	return err
}

func age(elapsed time.Duration) string {
	const day = 24 * time.Hour
	switch {
	case elapsed < 2*time.Minute:
		return fmt.Sprintf("%ds", max(elapsed, 0)/time.Second)
	case elapsed < 2*time.Hour:
		return fmt.Sprintf("%dm", elapsed/time.Minute)
	case elapsed < 2*day:
		return fmt.Sprintf("%dh", elapsed/time.Hour)
	default:
		return fmt.Sprintf("%dd", elapsed/day)
	}
}
