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

	"github.com/roost/roost/cmd/roost/internal/backup"
	"github.com/roost/roost/commands/client"
	v1 "github.com/roost/roost/proto/roost/v1"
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
	return &cobra.Command{
		Use:   "backup FILE",
		Short: "Write all that a running server keeps to a file",
		Long: `Write all that a running server keeps to a file, or with - to standard output.

It has the log, the snapshot store and the keys to the secrets, so guard it as you do the
admin's token. The file is checked as it arrives, and takes its name only once it is whole.`,
		Args: cobra.ExactArgs(1),
		RunE: a.connected(a.backup),
	}
}

func (a *app) backup(ctx context.Context, c *client.Client, args []string) error {
	var contents *v1.BackupReport
	download := func(to io.Writer) error {
		body, err := c.Backup(ctx)
		if err != nil {
			return err
		}
		defer func() { _ = body.Close() }() // it was only read
		if contents, err = backup.Read(ctx, io.TeeReader(body, to), backup.Visitor{}); errors.Is(err, io.ErrUnexpectedEOF) {
			return errors.New("the backup broke off; the server's log says why")
		}
		return err
	}
	if args[0] != "-" {
		if err := writeWhole(args[0], download); err != nil {
			return err
		}
		return a.printSummary(contents, "backed up "+describeBackup(contents))
	}
	if file, ok := a.out.(*os.File); ok && term.IsTerminal(int(file.Fd())) {
		return errors.New("a backup is not for a terminal; name a file, or redirect the output")
	}
	err := download(a.out)
	if err == nil {
		a.notice("backed up %s", describeBackup(contents))
	}
	return err
}

func describeBackup(c *v1.BackupReport) string {
	return fmt.Sprintf("the log to position %d as of %s, %d stored objects and %d keys, in %d bytes", c.GetPosition(), c.GetTime().AsTime().Format(time.RFC3339), c.GetObjects(), c.GetKeys(), c.GetSizeBytes())
}

// writeWhole leaves an older file of that name as it is unless all goes well.
func writeWhole(path string, write func(io.Writer) error) error {
	if target, err := filepath.EvalSymlinks(path); err == nil {
		path = target
	}
	if info, err := os.Stat(path); err == nil && !info.Mode().IsRegular() {
		return fmt.Errorf("%s is not a regular file; name one, or - for standard output", path)
	}
	draft, err := os.CreateTemp(filepath.Dir(path), filepath.Base(path)+".partial-")
	if unmade, ok := errors.AsType[*fs.PathError](err); ok {
		return fmt.Errorf("%s cannot be written: %w", path, unmade.Err)
	} else if err != nil {
		return err
	}
	if err = write(draft); err == nil {
		err = draft.Sync()
	}
	if err = errors.Join(err, draft.Close()); err == nil {
		err = os.Rename(draft.Name(), path)
	}
	if err != nil {
		return errors.Join(err, os.Remove(draft.Name()))
	}
	dir, err := os.Open(filepath.Dir(path))
	if err != nil {
		return err
	}
	return errors.Join(dir.Sync(), dir.Close())
}

func (a *app) printSummary(report proto.Message, summary string) error {
	if a.format != formatTable {
		return a.printMessage(report)
	}
	_, err := fmt.Fprintln(a.out, summary)
	return err
}
