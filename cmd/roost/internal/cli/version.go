package cli

import (
	"cmp"
	"context"
	"fmt"
	"runtime"
	"runtime/debug"

	"github.com/spf13/cobra"

	"github.com/roost/roost/cmd/roost/internal/backup"
	"github.com/roost/roost/cmd/roost/internal/datadir"
	"github.com/roost/roost/events"
	"github.com/roost/roost/proto/codec"
	"github.com/roost/roost/proto/kinds"
	"github.com/roost/roost/workers/keys"
	"github.com/roost/roost/workers/protocol"
	"github.com/roost/roost/workers/runtime/logs"
	"github.com/roost/roost/workers/snapshots"
)

// These are set by `make dist`. Other builds have what the go command notes, which is nothing in a linked worktree.
var release, releaseCommit string

func (a *app) versionCommand() *cobra.Command {
	return &cobra.Command{
		Use:   "version",
		Short: "Show this build, and the versions of the formats that it writes",
		Args:  cobra.NoArgs,
		RunE:  a.action(func(context.Context, []string) error { return a.printVersion() }),
	}
}

func (a *app) printVersion() error {
	version, commit := thisBuild()
	platform, formats := runtime.GOOS+"/"+runtime.GOARCH, record(formatVersions()...)
	if a.format != formatTable {
		formats.Key = "formats"
		return a.printRecord(record(textField("version", version), textField("commit", commit), textField("go", runtime.Version()), textField("platform", platform), formats))
	}
	var rows [][]cell
	for _, format := range formats.Children {
		rows = append(rows, []cell{{"FORMAT", format.Key}, {"VERSION", format.Text}})
	}
	if _, err := fmt.Fprintf(a.out, "roost %s, commit %s, %s, %s\n\n", version, commit, runtime.Version(), platform); err != nil {
		return err
	}
	return a.printTable(rows)
}

func thisBuild() (version, commit string) {
	info, _ := debug.ReadBuildInfo()
	info = cmp.Or(info, &debug.BuildInfo{})
	settings := map[string]string{}
	for _, setting := range info.Settings {
		settings[setting.Key] = setting.Value
	}
	if commit = cmp.Or(releaseCommit, settings["vcs.revision"], "unknown"); settings["vcs.modified"] == "true" {
		commit += "-dirty"
	}
	return cmp.Or(release, info.Main.Version), commit
}

func formatVersions() []codec.Node {
	var newestEvent uint32
	for _, schema := range kinds.Events() {
		newestEvent = max(newestEvent, schema.Version)
	}
	format := func(name string, version int) codec.Node { return textField(name, fmt.Sprint(version)) }
	return []codec.Node{
		format("dataDirectory", datadir.FormatVersion),
		format("commit", events.FormatVersion),
		format("newestEvent", int(newestEvent)),
		format("archiveSegment", events.SegmentVersion),
		format("storeOwner", events.OwnerVersion),
		format("backup", backup.FormatVersion),
		format("snapshotAndBundle", snapshots.FormatVersion),
		format("sealedSecret", keys.FormatVersion),
		format("programLog", logs.FormatVersion),
		format("workerProtocol", protocol.Version),
	}
}
