package cli

import (
	"cmp"
	"context"
	"fmt"
	"io"
	"path/filepath"
	"strings"

	"github.com/spf13/cobra"
)

func (a *app) envCommand() *cobra.Command {
	return &cobra.Command{
		Use:   "env",
		Short: "Print the server's addresses and the token, for a shell",
		Long: `Print the server's addresses and the token, for a shell.

These are what this CLI would use, as the ROOST_* variables that it reads and the
NATS_* ones of the nats CLI. On the server's machine the token is the admin's.`,
		Example: `  eval "$(roost env)"`,
		Args:    cobra.NoArgs,
		RunE:    a.action(func(context.Context, []string) error { return a.printEnvironment() }),
	}
}

func (a *app) printEnvironment() error {
	endpoints, err := a.knownEndpoints()
	if err != nil {
		return err
	}
	token, err := a.token(endpoints.NATSURL, endpoints.HTTPURL)
	if err != nil {
		return err
	}
	authority := cmp.Or(endpoints.CertFile, a.override("ROOST_CA_FILE"), a.saved().CAFile)
	if authority != "" {
		if authority, err = filepath.Abs(authority); err != nil {
			return err
		}
	}
	var script strings.Builder
	for _, v := range []struct{ name, value string }{
		{"ROOST_NATS_URL", endpoints.NATSURL}, {"ROOST_HTTP_URL", endpoints.HTTPURL}, {"ROOST_ROUTER_URL", endpoints.RouterURL},
		{"ROOST_TOKEN", token}, {"ROOST_CA_FILE", authority}, {"ROOST_TENANT", a.tenant},
		{"NATS_URL", endpoints.NATSURL}, {"NATS_TOKEN", token}, {"NATS_CA", authority},
	} {
		if v.value == "" { // or the shell would keep another server's
			fmt.Fprintf(&script, "unset %s\n", v.name)
		} else {
			fmt.Fprintf(&script, "export %s='%s'\n", v.name, strings.ReplaceAll(printable(v.value), "'", `'\''`))
		}
	}
	_, err = io.WriteString(a.out, script.String())
	return err
}
