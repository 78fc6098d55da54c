package cli

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/spf13/cobra"

	"github.com/roost/roost/cmd/roost/internal/datadir"
	v1 "github.com/roost/roost/proto/roost/v1"
)

func (a *app) statusCommand() *cobra.Command {
	return &cobra.Command{
		Use:   "status",
		Short: "Show the servers, the writer, their lag and disks, and the workers",
		Long: `Show the servers, the writer, their lag and disks, and the workers.

Any server answers, also one that can reach no other. The command fails if that
server knows of no writer.`,
		Args: cobra.NoArgs,
		RunE: a.action(func(ctx context.Context, _ []string) error {
			c, err := a.connect(ctx, datadir.Endpoints{HTTPURL: a.endpoints().HTTPURL})
			if err != nil {
				return err
			}
			defer c.Close()
			status, err := c.Status(ctx)
			if err == nil {
				err = a.printStatus(status)
			}
			if err == nil && status.GetWriter() == "" {
				err = errors.New("there is no writer; if that lasts, start the servers that are unreachable, or mend the network between them")
			}
			return err
		}),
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
	if err = errors.Join(err, a.printTable(servers)); err != nil || len(workers) == 0 {
		return err
	}
	_, err = fmt.Fprintln(a.out)
	return errors.Join(err, a.printTable(workers))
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
