package cli

import (
	"context"
	"errors"
	"strings"

	"github.com/spf13/cobra"

	"github.com/roost/roost/commands/client"
	"github.com/roost/roost/proto/kinds"
	"github.com/roost/roost/proto/sys/filetree"
)

// inActor reads ACTOR:PATH. A local path with a colon has a slash before that, as ./a:b does.
func inActor(arg string) (actor, path string, ok bool) {
	actor, path, ok = strings.Cut(arg, ":")
	return actor, path, ok && kinds.Actor.CheckName(actor) == nil
}

func (a *app) copyCommand() *cobra.Command {
	return &cobra.Command{
		Use: "cp SOURCE DESTINATION", Short: "Copy a file or a folder into or out of an actor's data directory",
		Long: `Copy a file or a folder into or out of an actor's data directory, as cp -R would. One of the two
is ACTOR:PATH, where PATH is relative to that directory. The actor is woken for it.

A copy that is refused or breaks off changes nothing. Symbolic links in a folder are copied as they are,
and nothing is written through one. Permissions are kept, but not owners, times or set-id bits.
Sockets, pipes and devices are left behind. The program runs on meanwhile, so a file that it is
writing may be copied out half written. A copy into an actor is durable with its next snapshot.`,
		Example: "  roost actor cp notes.txt a1:\n  roost actor cp a1:reports ./reports\n  roost actor cp a1:. ./all-of-a1",
		Args: func(_ *cobra.Command, args []string) error {
			if len(args) == 2 && args[0] != "" && args[1] != "" {
				_, _, out := inActor(args[0])
				if _, _, in := inActor(args[1]); in != out {
					return nil
				}
			}
			return errors.New("give a SOURCE and a DESTINATION, of which one is ACTOR:PATH")
		},
		RunE: a.connected(func(ctx context.Context, c *client.Client, args []string) (err error) {
			var copied *client.Copied
			if actor, path, out := inActor(args[0]); out {
				copied, err = c.CopyFrom(ctx, a.tenant, actor, path, args[1])
			} else {
				actor, path, _ = inActor(args[1])
				copied, err = c.CopyTo(ctx, a.tenant, actor, args[0], path)
			}
			if err != nil {
				return err
			}
			for _, name := range copied.Skipped {
				a.notice("roost: %q is left behind, since it is a socket, a pipe or a device", name)
			}
			if len(copied.Skipped) == filetree.MaxSkipped {
				a.notice("roost: more of that kind may be left behind")
			}
			a.notice("Copied %d bytes in %d file(s).", copied.GetBytes(), copied.GetFiles())
			return nil
		}),
	}
}
