package cli

import (
	"fmt"

	"github.com/spf13/cobra"
	"google.golang.org/protobuf/proto"

	"github.com/roost/roost/proto/kinds"
	v1 "github.com/roost/roost/proto/roost/v1"
	"github.com/roost/roost/proto/subjects"
)

func (a *app) snapshotCommands() []*cobra.Command {
	return []*cobra.Command{a.verbCommand(verb{
		kind: kinds.Snapshot, name: subjects.Delete, short: "Delete a snapshot that its actor only keeps to go back to", waits: true,
		request: func(g verbInput) (proto.Message, error) {
			return &v1.DeleteSnapshotRequest{Name: g.name, Wait: g.wait}, nil
		},
	})}
}

func (a *app) saveCommand() *cobra.Command {
	var automatic bool
	cmd := a.verbCommand(verb{
		kind: kinds.Actor, name: subjects.Snapshot, short: "Save an actor's state in a snapshot that is kept until you delete it", waits: true, print: a.printSave,
		request: func(g verbInput) (proto.Message, error) {
			return &v1.SnapshotActorRequest{Name: g.name, Wait: g.wait, Automatic: automatic}, nil
		},
	})
	cmd.Flags().BoolVar(&automatic, "automatic", false, "let newer snapshots push it out, as they do automatic ones")
	return cmd
}

func (a *app) printSave(reply proto.Message) error {
	actor, _ := objectOf(kinds.Actor, reply).(*v1.Actor)
	outcome := "has nothing to save"
	if status := actor.GetStatus(); status.GetSaving().GetRequestTime() != nil {
		outcome = "is being saved"
	} else if status.GetLatestSnapshot() != "" {
		outcome = fmt.Sprintf("is saved in snapshot %q", status.GetLatestSnapshot())
	}
	_, err := fmt.Fprintln(a.out, kinds.RefOf(actor), outcome)
	return err
}

func (a *app) salvageCommand() *cobra.Command {
	var path string
	cmd := a.verbCommand(verb{
		kind: kinds.Actor, name: subjects.Salvage, short: "Save the work that a lost worker brought back as a snapshot to revert to", waits: true, print: a.printSalvage,
		request: func(g verbInput) (proto.Message, error) {
			return &v1.SalvageActorRequest{Name: g.name, Wait: g.wait, Path: path}, nil
		},
	})
	cmd.Flags().StringVar(&path, "path", "", "one of the paths in its status.salvage (default: the newest)")
	return cmd
}

func (a *app) printSalvage(reply proto.Message) error {
	actor, _ := objectOf(kinds.Actor, reply).(*v1.Actor)
	ref, status := kinds.RefOf(actor), actor.GetStatus()
	if upload := status.GetSalvageUpload(); upload != nil {
		_, err := fmt.Fprintf(a.out, "the salvaged data of %s is being saved in snapshot %q\n", ref, upload.GetSnapshot())
		return err
	}
	name := status.GetSnapshots()[len(status.GetSnapshots())-1]
	_, err := fmt.Fprintf(a.out, "the salvaged data of %s is in snapshot %q; to go back to it: roost -t %s actor revert %s --snapshot %s\n", ref, name, ref.Tenant, ref.Name, name)
	return err
}
