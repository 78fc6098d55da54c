package cli

import (
	"cmp"
	"fmt"
	"strconv"
	"strings"
	"text/tabwriter"
	"time"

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
		return []cell{{"TEMPLATE", o.GetSpec().GetTemplate()}, {"WORKER", o.GetStatus().GetWorker()}, {"SNAPSHOT", o.GetStatus().GetLatestSnapshot()}}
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
		return []cell{{"ACTOR", o.GetSpec().GetActor()}, {"BYTES", strconv.FormatUint(o.GetSpec().GetContent().GetSizeBytes(), 10)}}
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
		var row []cell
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
		rows[i] = row
	}
	return a.printTable(rows)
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
func (a *app) printChange(change *v1.Change) (err error) {
	switch a.format {
	case formatTable:
		ref := kinds.Kind(change.GetKind()).Ref(change.GetTenant(), change.GetName())
		_, err = fmt.Fprintln(a.out, printable(fmt.Sprintf("%d  %s  %s  %s  %s", change.GetPosition(), timeOf(change), ref, change.GetType(), details(change))))
	case formatJSON:
		var text []byte
		if text, err = codec.MarshalJSON(change); err == nil {
			_, err = fmt.Fprintf(a.out, "%s\n", text)
		}
	case formatYAML:
		if _, err = fmt.Fprintln(a.out, "---"); err == nil {
			err = a.printMessage(change)
		}
	}
	return err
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

func (a *app) printTable(rows [][]cell) error {
	var text strings.Builder
	line := func(row []cell, part func(cell) string) {
		parts := make([]string, len(row))
		for i, c := range row {
			parts[i] = part(c)
		}
		text.WriteString(strings.Join(parts, "\t") + "\n")
	}
	for i, row := range rows {
		if i == 0 {
			line(row, func(c cell) string { return c.heading })
		}
		line(row, func(c cell) string { return cmp.Or(printable(c.text), "-") })
	}
	table := tabwriter.NewWriter(a.out, 0, 0, 2, ' ', 0)
	if _, err := table.Write([]byte(text.String())); err != nil {
		return err
	}
	return table.Flush()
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
