package cli

import (
	"bufio"
	"context"
	"errors"
	"fmt"
	"os"
	"slices"
	"strings"

	"github.com/spf13/cobra"
	"golang.org/x/term"

	"github.com/roost/roost/proto/subjects"
)

// destructiveVerbs lose something that no other verb brings back.
var destructiveVerbs = []subjects.Verb{subjects.Delete, subjects.Revoke, subjects.Revert, subjects.Reset}

var errDeclined = errors.New("nothing was changed")

// yesFlag is the value of --yes.
type yesFlag bool

func (c *yesFlag) bind(cmd *cobra.Command) {
	cmd.Flags().BoolVarP((*bool)(c), "yes", "y", false, "do not ask first; needed where there is no terminal")
}

func isTerminal(stream any) bool {
	file, ok := stream.(*os.File)
	return ok && term.IsTerminal(int(file.Fd()))
}

// confirm returns nil if the user wants what the words say, such as `delete actor "acme/a"`.
func (a *app) confirm(ctx context.Context, given yesFlag, what string) error {
	if given {
		return nil
	}
	if !isTerminal(a.in) || !isTerminal(a.err) {
		return exitError{exitUsage, fmt.Errorf("there is no terminal to ask on; add --yes to %s", what)}
	}
	_, _ = fmt.Fprintf(a.err, "Really %s? [y/N] ", printable(what))                                           // it can still be answered
	answer, _ := interruptibly(ctx, func() (string, error) { return bufio.NewReader(a.in).ReadString('\n') }) // no answer is a no
	if !strings.HasSuffix(answer, "\n") {
		_, _ = fmt.Fprintln(a.err)
		return errDeclined
	}
	if !slices.Contains([]string{"y", "yes"}, strings.ToLower(strings.TrimSpace(answer))) {
		return errDeclined
	}
	return nil
}

// requireConfirmation makes a destructive verb wait for consent.
func (a *app) requireConfirmation(cmd *cobra.Command, v verb) {
	var given yesFlag
	given.bind(cmd)
	run := cmd.RunE
	cmd.RunE = a.action(func(ctx context.Context, args []string) error {
		what := fmt.Sprint(v.name, " ", v.kind.Ref(a.tenantFor(v.kind), args[0]))
		if cascade, _ := cmd.Flags().GetBool("cascade"); cascade { // most verbs have no such flag
			what += " and all that it holds"
		}
		if err := a.confirm(ctx, given, what); err != nil {
			return err
		}
		return run(cmd, args)
	})
}
