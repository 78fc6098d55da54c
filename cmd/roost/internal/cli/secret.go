package cli

import (
	"bytes"
	"fmt"
	"io"
	"os"

	"github.com/spf13/cobra"
	"golang.org/x/term"
	"google.golang.org/protobuf/proto"

	"github.com/roost/roost/proto/codec"
	"github.com/roost/roost/proto/codec/yamlfile"
	"github.com/roost/roost/proto/kinds"
	v1 "github.com/roost/roost/proto/roost/v1"
	"github.com/roost/roost/proto/subjects"
)

func (a *app) secretCommands() []*cobra.Command {
	const kind = kinds.Secret
	var (
		file         string
		exact, force bool
	)
	create := a.verbCommand(verb{kind: kind, name: subjects.Create, short: "Store a value that programs can refer to", request: func(g verbInput) (proto.Message, error) {
		spec, err := a.readSecret(file, exact)
		return &v1.CreateSecretRequest{Metadata: g.metadata, Spec: spec}, err
	}})
	update := a.verbCommand(verb{kind: kind, name: subjects.Update, short: "Set another value, for the programs that start from now on", request: func(g verbInput) (proto.Message, error) {
		spec, err := a.readSecret(file, exact)
		return &v1.UpdateSecretRequest{Name: g.name, Spec: spec}, err
	}})
	for _, cmd := range []*cobra.Command{create, update} {
		cmd.Long = cmd.Short + ".\n\nThe value is read from standard input or a file, and never from the command line, where others could see it."
		cmd.Flags().StringVarP(&file, "file", "f", "-", "the file with the value")
		cmd.Flags().BoolVar(&exact, "exact", false, "keep it as it is; otherwise line ends become LF, and space at its end is dropped")
	}
	remove := a.verbCommand(verb{kind: kind, name: subjects.Delete, short: "Delete a secret that is not in use", request: func(g verbInput) (proto.Message, error) {
		return &v1.DeleteSecretRequest{Name: g.name, Force: force}, nil
	}})
	remove.Flags().BoolVar(&force, "force", false, "delete it even if it is in use; the programs that name it no longer start")
	return []*cobra.Command{create, update, remove}
}

func (a *app) readSecret(path string, exact bool) (*v1.SecretSpec, error) {
	from, name := a.in, "standard input"
	if path != "-" {
		file, err := os.Open(path)
		if err != nil {
			return nil, err
		}
		defer func() { _ = file.Close() }() // it was only read
		from, name = file, path
	} else if typed, ok := a.in.(*os.File); ok && term.IsTerminal(int(typed.Fd())) {
		_, _ = io.WriteString(a.err, "Value: ") // it can still be typed
		value, err := term.ReadPassword(int(typed.Fd()))
		if _, _ = fmt.Fprintln(a.err); err != nil {
			return nil, err
		}
		from = bytes.NewReader(value)
	}
	value, err := yamlfile.ReadText(name, from, codec.MaxBodyBytes/2)
	if !exact {
		value = bytes.TrimRight(bytes.ReplaceAll(bytes.ReplaceAll(value, []byte("\r\n"), []byte("\n")), []byte("\r"), []byte("\n")), " \t\n")
	}
	return &v1.SecretSpec{Value: string(value)}, err
}
