package apidoc

import (
	"strings"
	"testing"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"github.com/roost/roost/commands/registry"
)

func wantAll(t *testing.T, page []byte, parts ...string) {
	t.Helper()
	for _, part := range parts {
		if !strings.Contains(string(page), part) {
			t.Errorf("the page lacks %q", part)
		}
	}
}

func TestTheReferenceHasThePublicTypesAndNoOthers(t *testing.T) {
	endpoints := Endpoints(registry.New(registry.Policies{}))
	pages := Reference(endpoints)
	wantAll(t, pages[messagesFile], "\n### Actor.State\n", "\n### Self\n", "| `labels` | map of string |",
		"| `env` | list of [`EnvVar`](messages.md#envvar) |", "| `crashCause` | [`ActorCrashed.Cause`](events.md#actorcrashedcause) |")
	wantAll(t, pages[eventsFile], "\n### ActorDeleted\n")
	wantAll(t, pages["routes.md"], "`PUT /v1/tenants/{tenant}/bundles/{digest}`", "| `POST /v1/commands/_/tenant/create` |")

	byAnchor := map[string]string{}
	for _, d := range publicTypes(endpoints) {
		name := nameOf(d)
		if name == "ReportActorRequest" || strings.HasSuffix(d.ParentFile().Path(), "link.proto") {
			t.Errorf("%s is private, and is in the reference", name)
		}
		if other, taken := byAnchor[anchor(name)]; taken {
			t.Errorf("%s and %s have the same anchor", name, other)
		}
		byAnchor[anchor(name)] = name
	}
}

func TestTheCommandLinePageShowsEachVisibleCommandAndFlagOnce(t *testing.T) {
	run := func(*cobra.Command, []string) {}
	root := &cobra.Command{Use: "tool", Short: "Do things"}
	root.PersistentFlags().StringP("dir", "d", "/home/ann", "where `path` is")
	add := &cobra.Command{Use: "add NAME", Long: "Add <one>.\n\nKinds:\n  a  the first", Aliases: []string{"new"}, Run: run}
	add.Flags().Bool("all", false, "this | that")
	root.AddCommand(add, &cobra.Command{Use: "secret", Hidden: true, Run: run})

	page := CommandLine(root, func(_ *cobra.Command, flag *pflag.Flag) (string, string) {
		return flag.Usage, strings.ReplaceAll(flag.DefValue, "/home/ann", "~")
	})
	wantAll(t, page, "| `-d, --dir path` | `~` |", "| [`add`](#tool-add) |", "\n## tool add\n\n```text\ntool add NAME\n```\n\nAdd \\<one>.\n",
		"```text\nKinds:\n  a  the first\n```", "Also called `new`.", "| `--all` |  | this \\| that |")
	if strings.Contains(string(page), "secret") || strings.Count(string(page), "--dir") != 1 {
		t.Errorf("a hidden command or an inherited flag is shown:\n%s", page)
	}
}
