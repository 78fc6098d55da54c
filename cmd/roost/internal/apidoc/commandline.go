package apidoc

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"
)

const commandLineIntro = "Every command and flag, as `--help` shows them. The flags of `roost` itself apply to all commands.\n" +
	"[Using the CLI](../guide/cli.md) is the introduction."

// Portable returns a flag's help and default, with a description in place of each value that depends on the machine.
type Portable func(cmd *cobra.Command, flag *pflag.Flag) (help, defaultValue string)

// CommandLine returns the reference of a command and of all below it, in Markdown.
func CommandLine(root *cobra.Command, portable Portable) []byte {
	p := newPage("CLI", commandLineIntro)
	p.command(root, portable)
	return p.bytes()
}

func (p *page) command(cmd *cobra.Command, portable Portable) {
	level := "##"
	if cmd.HasParent() && cmd.Parent().HasParent() {
		level = "###"
	}
	p.printf("\n%s %s\n", level, cmd.CommandPath())
	children := slices.DeleteFunc(slices.Clone(cmd.Commands()), func(child *cobra.Command) bool { return !child.IsAvailableCommand() })
	if len(children) == 0 {
		p.verbatim(strings.Replace(cmd.UseLine(), " [flags]", "", 1))
	}
	p.help(cmp.Or(cmd.Long, cmd.Short+"."))
	if len(cmd.Aliases) > 0 {
		p.printf("\nAlso called `%s`.\n", strings.Join(cmd.Aliases, "`, `"))
	}
	if cmd.Example != "" {
		p.verbatim(cmd.Example)
	}
	p.table([]string{"Flag", "Default", "Meaning"}, flagRows(cmd, portable))

	// The scripts for completion are cobra's own, and their help is a page for each shell.
	describeChildren := cmd.Name() != "completion"
	var rows [][]string
	for _, child := range children {
		name := code(child.Name())
		if describeChildren {
			name = fmt.Sprintf("[%s](%s)", name, anchor(child.CommandPath()))
		}
		rows = append(rows, []string{name, escape(child.Short)})
	}
	p.table([]string{"Command", "Does"}, rows)
	if describeChildren {
		for _, child := range children {
			p.command(child, portable)
		}
	}
}

// help writes a paragraph with indented lines as it is, since those are a list or a table.
func (p *page) help(text string) {
	for paragraph := range strings.SplitSeq(strings.TrimRight(text, "\n"), "\n\n") {
		if strings.Contains("\n"+paragraph, "\n  ") {
			p.verbatim(paragraph)
		} else {
			p.paragraph(escape(paragraph))
		}
	}
}

func flagRows(cmd *cobra.Command, portable Portable) (rows [][]string) {
	cmd.NonInheritedFlags().VisitAll(func(flag *pflag.Flag) {
		// Cobra adds --help only to the command that runs.
		if flag.Hidden || flag.Name == "help" {
			return
		}
		name := "--" + flag.Name
		if flag.Shorthand != "" {
			name = "-" + flag.Shorthand + ", " + name
		}
		if valueType, _ := pflag.UnquoteUsage(flag); valueType != "" {
			name += " " + valueType
		}
		help, defaultValue := portable(cmd, flag)
		if slices.Contains([]string{"", "0", "0s", "false", "[]"}, defaultValue) {
			defaultValue = ""
		} else {
			defaultValue = code(defaultValue)
		}
		rows = append(rows, []string{code(name), defaultValue, escape(help)})
	})
	return rows
}
