package cli

import (
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"time"

	"github.com/spf13/cobra"
	"golang.org/x/term"
	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/types/known/durationpb"

	"github.com/roost/roost/cmd/roost/internal/backup"
	"github.com/roost/roost/commands/client"
	v1 "github.com/roost/roost/proto/roost/v1"
	"github.com/roost/roost/proto/sys/disk"
)

// bindStore gives a command on a data directory the server's flags for the snapshot store.
func (a *app) bindStore(cmd *cobra.Command) {
	a.store.Bind(cmd.Flags())
	cmd.PreRunE = func(cmd *cobra.Command, _ []string) error {
		if err := readEnvironment(cmd.Flags()); err != nil {
			return err
		}
		return a.store.Check()
	}
}

func (a *app) backupCommand() *cobra.Command {
	var (
		allowUnsaved bool
		wait         time.Duration
	)
	cmd := &cobra.Command{
		Use:   "backup FILE",
		Short: "Write all that a running server keeps to a file",
		Long: `Write all that a running server keeps to a file, or with - to standard output.

The server first takes a snapshot of each actor that has unsaved data, and leaves it awake or
paused. If it cannot, the backup fails and names those actors.

The file has the log, the snapshot store and the keys to the secrets, so guard it as you do the
admin's token. It is checked as it arrives, and takes its name only once it is whole.`,
		Args: cobra.ExactArgs(1),
		RunE: a.connected(func(ctx context.Context, c *client.Client, args []string) error {
			return a.backup(ctx, c, args[0], &v1.BackupRequest{AllowUnsaved: allowUnsaved, Wait: durationpb.New(wait)})
		}),
	}
	cmd.Flags().BoolVar(&allowUnsaved, "allow-unsaved", false, "go on if some actors cannot be saved, and name them")
	cmd.Flags().DurationVar(&wait, "wait", backup.DefaultSaveWait, "how long saving the actors may take in all")
	return cmd
}

func (a *app) backup(ctx context.Context, c *client.Client, path string, request *v1.BackupRequest) error {
	var contents *v1.BackupReport
	download := func(to io.Writer) error {
		body, err := c.BackupWith(ctx, request)
		if err != nil {
			return err
		}
		defer func() { _ = body.Close() }() // it was only read
		if contents, err = backup.Read(ctx, io.TeeReader(body, to), backup.Visitor{}); errors.Is(err, io.ErrUnexpectedEOF) {
			return errors.New("the backup broke off; the server's log says why")
		}
		return err
	}
	if path != "-" {
		if err := writeBackupFile(path, download); err != nil {
			return err
		}
		a.noticeUnsaved(contents)
		return a.printSummary(contents, "backed up "+describeBackup(contents))
	}
	if file, ok := a.out.(*os.File); ok && term.IsTerminal(int(file.Fd())) {
		return errors.New("a backup is not for a terminal; name a file, or redirect the output")
	}
	err := download(a.out)
	if err == nil {
		a.noticeUnsaved(contents)
		a.notice("backed up %s", describeBackup(contents))
	}
	return err
}

// unsavedReport is the report of a backup or of a restore.
type unsavedReport interface {
	GetUnsavedActors() []*v1.UnsavedActor
	GetUnsavedActorCount() uint32
}

func (a *app) noticeUnsaved(report unsavedReport) {
	for _, actor := range report.GetUnsavedActors() {
		a.notice("the backup lacks the newest work of actor %q: %s", actor.GetTenant()+"/"+actor.GetName(), actor.GetReason())
	}
	if more := int(report.GetUnsavedActorCount()) - len(report.GetUnsavedActors()); more > 0 {
		a.notice("it lacks that of %d more actors", more)
	}
}

func describeBackup(c *v1.BackupReport) string {
	return fmt.Sprintf("the log to position %d as of %s, %d stored objects and %d keys, in %d bytes", c.GetPosition(), c.GetTime().AsTime().Format(time.RFC3339), c.GetObjects(), c.GetKeys(), c.GetSizeBytes())
}

// writeBackupFile leaves an older file of that name as it is unless all goes well.
func writeBackupFile(path string, write func(io.Writer) error) error {
	if target, err := filepath.EvalSymlinks(path); err == nil {
		path = target
	}
	if info, err := os.Stat(path); err == nil && !info.Mode().IsRegular() {
		return fmt.Errorf("%s is not a regular file; name one, or - for standard output", path)
	}
	err := disk.WriteAtomic(path, write)
	if failed, ok := errors.AsType[*fs.PathError](err); ok {
		return fmt.Errorf("%s cannot be written: %w", path, failed.Err)
	}
	return err
}

func (a *app) printSummary(report proto.Message, summary string) error {
	if a.format != formatTable {
		return a.printMessage(report)
	}
	_, err := fmt.Fprintln(a.out, summary)
	return err
}
