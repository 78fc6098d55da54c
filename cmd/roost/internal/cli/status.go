package cli

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/roost/roost/cmd/roost/internal/datadir"
	"github.com/roost/roost/proto/apierr"
	v1 "github.com/roost/roost/proto/roost/v1"
	"github.com/roost/roost/proto/sys/clock"
)

const statusPoll = 50 * time.Millisecond

var errNoWriter = errors.New("there is no writer; if that lasts, start the servers that are unreachable, or mend the network between them")

func (a *app) statusCommand() *cobra.Command {
	var wait time.Duration
	cmd := &cobra.Command{
		Use:   "status",
		Short: "Show the servers, the writer, their lag, disks and clocks, and the workers",
		Long: `Show the servers, the writer, their lag, disks and clocks, and the workers.

Any server answers, also one that can reach no other. The command fails if that
server knows of no writer.`,
		Example: `  roost serve & roost status --wait 1m`,
		Args:    cobra.NoArgs,
		RunE: a.action(func(ctx context.Context, _ []string) (err error) {
			var status *v1.Status
			if wait > 0 {
				status, err = a.awaitStatus(ctx, wait)
			} else {
				status, err = a.status(ctx, a.endpoints())
			}
			if status != nil {
				err = errors.Join(a.printStatus(status), err)
			}
			return err
		}),
	}
	cmd.Flags().DurationVar(&wait, "wait", 0, "how long to wait for a server that is starting, and for a writer")
	return cmd
}

// status comes beside errNoWriter too.
func (a *app) status(ctx context.Context, endpoints datadir.Endpoints) (*v1.Status, error) {
	c, err := a.connect(ctx, datadir.Endpoints{HTTPURL: endpoints.HTTPURL})
	if err != nil {
		return nil, err
	}
	defer c.Close()
	status, err := c.Status(ctx)
	if err != nil {
		return nil, err
	}
	if status.GetWriter() == "" {
		return status, errNoWriter
	}
	return status, nil
}

// awaitStatus never tries the default addresses, where another server may answer.
func (a *app) awaitStatus(parent context.Context, wait time.Duration) (status *v1.Status, err error) {
	ctx, cancel := context.WithTimeout(parent, wait)
	defer cancel()
	for {
		var latest *v1.Status
		endpoints, fault := a.knownEndpoints()
		if fault == nil {
			latest, fault = a.status(ctx, endpoints)
		}
		if code := apierr.Code(fault); fault == nil || code == v1.Error_UNAUTHENTICATED || code == v1.Error_PERMISSION_DENIED {
			return latest, fault
		}
		if err == nil || ctx.Err() == nil { // a try that was cut short knows no cause
			status, err = latest, fault
		}
		select {
		case <-time.After(statusPoll):
		case <-ctx.Done():
			return status, cmp.Or(parent.Err(), fmt.Errorf("after %s: %w", wait, err))
		}
	}
}

func (a *app) printStatus(status *v1.Status) error {
	if a.format != formatTable {
		return a.printMessage(status)
	}
	var servers, workers [][]cell
	for _, server := range status.GetServers() {
		servers = append(servers, serverRow(server))
	}
	for _, worker := range status.GetWorkers() {
		state := worker.GetState()
		if worker.GetUnreachable() {
			state += ", unreachable"
		}
		workers = append(workers, []cell{{"WORKER", worker.GetName()}, {"STATE", state}, {"SLOTS", fmt.Sprint(worker.GetUsedSlots(), "/", worker.GetSlots())}})
	}
	_, err := fmt.Fprintf(a.out, "log %s, epoch %d, as %s sees it\n\n", status.GetLogId(), status.GetEpoch(), status.GetServer())
	err = errors.Join(err, a.printTable(servers))
	if err == nil && len(workers) > 0 {
		_, err = fmt.Fprintln(a.out)
		err = errors.Join(err, a.printTable(workers))
	}
	var notes []string
	for _, server := range status.GetServers() {
		notes = append(notes, clockNotes(server)...)
	}
	if err == nil && len(notes) > 0 {
		_, err = fmt.Fprintf(a.out, "\n%s\n", strings.Join(notes, "\n"))
	}
	return err
}

// clockNotes says how a server's wall clock has jumped, and how it differs from log time.
func clockNotes(server *v1.ServerStatus) (notes []string) {
	status, subject := server.GetClock(), "the wall clock of "+printable(server.GetName())
	if jump := status.GetLastJump().AsDuration().Round(time.Second); jump != 0 {
		direction, ago := "forward", status.GetTime().AsTime().Sub(status.GetLastJumpTime().AsTime())
		if jump < 0 {
			direction = "back"
		}
		notes = append(notes, fmt.Sprintf("%s jumped %s by %s, %s ago", subject, direction, jump.Abs(), age(ago)))
	}
	switch skew := status.GetSkew().AsDuration().Round(time.Second); {
	case skew > 0:
		notes = append(notes, fmt.Sprintf("%s is %s ahead of log time; if it is the writer's and stays so for %s, log time steps forward", subject, skew, age(clock.SettleTime)))
	case skew < 0:
		notes = append(notes, fmt.Sprintf("%s is %s behind log time; if it is the writer's and stays so for %s, log time slows down until they agree", subject, -skew, age(clock.SettleTime)))
	}
	return notes
}

func serverRow(server *v1.ServerStatus) []cell {
	var position, lag, disk, heard string
	if server.GetHeardTime() != nil {
		position, lag, heard = fmt.Sprint(server.GetPosition()), fmt.Sprint(server.GetLag()), age(time.Since(server.GetHeardTime().AsTime()))+" ago"
		if disk = fmt.Sprintf("%.1f GiB", float64(server.GetFreeBytes())/(1<<30)); server.GetDiskLow() {
			disk += ", low"
		}
	}
	role := server.GetRole().String()
	if server.GetCatchingUp() && server.GetRole() == v1.ServerStatus_FOLLOWER {
		role += " (catching up)"
	}
	return []cell{
		{"SERVER", server.GetName()}, {"ROLE", role}, {"POSITION", position}, {"LAG", lag},
		{"FREE DISK", disk}, {"HEARD", heard}, {"URL", server.GetHttpUrl()},
	}
}
