package cli

import (
	"context"
	"slices"
	"strings"
	"time"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"github.com/roost/roost/cmd/roost/internal/contexts"
	"github.com/roost/roost/proto/kinds"
	v1 "github.com/roost/roost/proto/roost/v1"
)

// A completion offers what it has found within these bounds.
const (
	completionTime = 3 * time.Second
	maxCompletions = 1000
)

// flagKinds are the flags whose value names an object.
var flagKinds = map[string]kinds.Kind{
	"tenant": kinds.Tenant, "template": kinds.Template, "snapshot": kinds.Snapshot, "from-tag": kinds.Tag, "pool": kinds.Pool, "actor": kinds.Actor,
}

// addCompletions goes by the usage lines and the flags' names, so a new command has them too.
func (a *app) addCompletions(cmd *cobra.Command) {
	var kind kinds.Kind
	if cmd.HasParent() {
		kind, _ = kinds.Parse(cmd.Parent().Name()) // then it is no kind's command
	}
	words := append(strings.Fields(cmd.Use), "")
	switch first := strings.Trim(words[1], "[].…"); {
	case cmd.ValidArgsFunction != nil || cmd.Name() == "create":
	case strings.HasPrefix(first, "KIND"):
		cmd.ValidArgsFunction = a.completeTarget
	case first == "NAME" && kind != "":
		cmd.ValidArgsFunction = onlyFirst(a.completeName(kind), words[1] == first || words[1] == "[NAME]")
	case first == "NAME" && cmd.Parent().Name() == "context":
		cmd.ValidArgsFunction = onlyFirst(completeContext, true)
	}
	offer := func(flag *pflag.Flag) {
		if complete := a.flagCompletion(kind, flag); complete != nil {
			_ = cmd.RegisterFlagCompletionFunc(flag.Name, complete) // then it has its own
		}
	}
	cmd.Flags().VisitAll(offer)
	cmd.PersistentFlags().VisitAll(offer)
	for _, child := range cmd.Commands() {
		a.addCompletions(child)
	}
}

func (a *app) flagCompletion(kind kinds.Kind, flag *pflag.Flag) cobra.CompletionFunc {
	words := func(all ...string) cobra.CompletionFunc {
		return cobra.FixedCompletions(strings.Fields(strings.ToLower(strings.Join(all, " "))), cobra.ShellCompDirectiveNoFileComp)
	}
	switch named := flagKinds[flag.Name]; {
	case named != "" && flag.Value.Type() == "string":
		return a.completeName(named)
	case flag.Name == "context":
		return completeContext
	case flag.Name == "output":
		return words(string(formatTable), string(formatJSON), string(formatYAML))
	case flag.Name == "state":
		return words(kind.States()...)
	case flag.Name == "for":
		return words(append(kind.States(), "create", "delete")...)
	}
	return nil
}

func onlyFirst(complete cobra.CompletionFunc, only bool) cobra.CompletionFunc {
	return func(cmd *cobra.Command, args []string, typed string) ([]cobra.Completion, cobra.ShellCompDirective) {
		if only && len(args) > 0 {
			return nil, cobra.ShellCompDirectiveDefault
		}
		return complete(cmd, args, typed)
	}
}

func completeContext(*cobra.Command, []string, string) ([]cobra.Completion, cobra.ShellCompDirective) {
	names, _ := contexts.Default().Names() // a completion has no place for a fault
	return names, cobra.ShellCompDirectiveNoFileComp
}

func (a *app) completeName(kind kinds.Kind) cobra.CompletionFunc {
	return func(cmd *cobra.Command, _ []string, typed string) ([]cobra.Completion, cobra.ShellCompDirective) {
		return a.namesOf(cmd, kind, typed), cobra.ShellCompDirectiveNoFileComp
	}
}

// completeTarget is for KIND NAME… and KIND/NAME….
func (a *app) completeTarget(cmd *cobra.Command, args []string, typed string) (found []cobra.Completion, _ cobra.ShellCompDirective) {
	word, name, slashed := strings.Cut(typed, "/")
	prefix := word + "/"
	if !slashed && len(args) > 0 {
		word, name, prefix = args[0], typed, ""
	}
	if kind, err := parseKind(word); err == nil && (slashed || len(args) > 0) {
		for _, name := range a.namesOf(cmd, kind, name) {
			found = append(found, prefix+name)
		}
		return found, cobra.ShellCompDirectiveNoFileComp
	}
	for _, kind := range kinds.All() {
		found = append(found, string(kind)+"/")
	}
	return slices.DeleteFunc(found, func(word string) bool { return !strings.HasPrefix(word, typed) }), cobra.ShellCompDirectiveNoFileComp | cobra.ShellCompDirectiveNoSpace
}

// namesOf asks the server, and keeps quiet about faults.
func (a *app) namesOf(cmd *cobra.Command, kind kinds.Kind, typed string) (names []string) {
	ctx, cancel := context.WithTimeout(cmd.Root().Context(), completionTime)
	defer cancel()
	if a.prepare(cmd) != nil {
		return nil
	}
	c, err := a.connect(ctx, a.endpoints())
	if err != nil {
		return nil
	}
	defer c.Close()
	for page, err := range c.ListKind(ctx, a.tenantFor(kind), kind, &v1.ListRequest{}) {
		if err != nil {
			break
		}
		for _, object := range page.Items {
			name := object.GetMetadata().GetName()
			if strings.HasPrefix(name, typed) {
				names = append(names, name)
			} else if name > typed {
				return names // a list is sorted
			}
			if len(names) == maxCompletions {
				return names
			}
		}
	}
	return names
}
