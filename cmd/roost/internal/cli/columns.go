package cli

import (
	"cmp"
	"fmt"
	"strconv"
	"strings"
	"time"

	"github.com/roost/roost/proto/apierr"
	"github.com/roost/roost/proto/kinds"
	v1 "github.com/roost/roost/proto/roost/v1"
	"github.com/roost/roost/proto/syntax/selector"
)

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
