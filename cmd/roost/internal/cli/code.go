package cli

import (
	"context"
	"fmt"
	"path"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/roost/roost/commands/client"
	"github.com/roost/roost/proto/bundle"
	v1 "github.com/roost/roost/proto/roost/v1"
)

func (a *app) uploadCommand() *cobra.Command {
	return &cobra.Command{
		Use: "upload DIRECTORY", Short: "Store a folder of code, and print the digest for a template's spec.code", Args: cobra.ExactArgs(1),
		RunE: a.connected(func(ctx context.Context, c *client.Client, args []string) error {
			folder, err := bundle.Scan(args[0])
			if err != nil {
				return err
			}
			code, err := a.upload(ctx, c, a.tenant, folder)
			if err != nil {
				return err
			}
			if a.format != formatTable {
				return a.printMessage(code)
			}
			_, err = fmt.Fprintln(a.out, code.GetDigest())
			return err
		}),
	}
}

// specWithCode uploads the folder of --from, if that is given, once the rest is known to make a spec.
func (a *app) specWithCode(g verbInput, t *templateFlags) (*v1.TemplateSpec, error) {
	var (
		folder *bundle.Folder
		err    error
	)
	command := g.rest
	if t.program.flags.Changed("from") {
		if folder, err = bundle.Scan(t.from); err != nil {
			return nil, err
		}
		command = inBundle(folder, command)
	}
	executable, err := a.specOf(&t.program, command)
	if err != nil {
		return nil, err
	}
	spec := t.spec(executable)
	if folder != nil {
		spec.Code, err = a.upload(g.ctx, g.client, a.tenant, folder)
	}
	return spec, err
}

// inBundle makes the words that name a file of the folder mean that file, since a program starts in its data directory.
func inBundle(folder *bundle.Folder, command []string) (words []string) {
	for i, word := range command {
		if folder.HasFile(word) && (i > 0 || strings.Contains(word, "/")) {
			word = "$" + bundle.Variable + "/" + path.Clean(word)
		}
		words = append(words, word)
	}
	return words
}

func (a *app) upload(ctx context.Context, c *client.Client, tenant string, folder *bundle.Folder) (*v1.Code, error) {
	const spacing = time.Second
	sentAny, told := false, time.Now()
	code, err := c.UploadCode(ctx, tenant, folder, func(sent, total int64) {
		if sentAny = true; time.Since(told) >= spacing {
			told = time.Now()
			a.notice("uploading: %d%% of %s", 100*sent/total, byteSize(total))
		}
	})
	if err != nil {
		return nil, err
	}
	outcome, files := "uploaded", "files"
	if !sentAny {
		outcome = "stored already"
	}
	if folder.Files == 1 {
		files = "file"
	}
	a.notice("%d %s, %s, %s: %s", folder.Files, files, byteSize(folder.Bytes), outcome, code.GetDigest())
	return code, nil
}

func byteSize(bytes int64) string {
	switch {
	case bytes < 1<<10:
		return fmt.Sprint(bytes, " B")
	case bytes < 1<<20:
		return fmt.Sprintf("%.1f KiB", float64(bytes)/(1<<10))
	default:
		return fmt.Sprintf("%.1f MiB", float64(bytes)/(1<<20))
	}
}
