package cli

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net/url"
	"os"
	"os/exec"
	"runtime"
	"slices"
	"strings"
	"syscall"
	"time"

	"github.com/spf13/cobra"

	"github.com/roost/roost/cmd/roost/internal/console"
	"github.com/roost/roost/commands/client"
)

func (a *app) uiCommand() *cobra.Command {
	var printOnly bool
	cmd := &cobra.Command{
		Use:   "ui",
		Short: "Open the web console, signed in",
		Long: `Open the web console in $BROWSER or the desktop's browser, or else print its link.

The link does not hold your token. It works once, for a few minutes, and signs a browser in
with your token's right to look, and to resume, pause, suspend and fork actors.`,
		Args: cobra.NoArgs,
	}
	cmd.Flags().BoolVar(&printOnly, "print", false, "print the link and open nothing")
	cmd.RunE = a.connected(func(ctx context.Context, c *client.Client, _ []string) error {
		ticket, server, err := c.ConsoleTicket(ctx)
		if err != nil {
			return err
		}
		// The ticket follows the #, which a browser never sends, so it reaches no proxy's log.
		page, fragment := server+console.PagePath, url.Values{"ticket": {ticket.GetSecret()}}
		if cmd.Flags().Changed("tenant") {
			fragment.Set("t", a.tenant)
		}
		link := page + "#/?" + fragment.Encode()
		if !printOnly {
			if err = openBrowser(ctx, link); err == nil {
				a.notice("Opened %s. If no window shows it, run `roost ui --print`.", page)
				return nil
			}
			a.notice("No browser was opened: %v.", err)
		}
		a.notice("This link signs one browser in, until %s:", ticket.GetExpireTime().AsTime().Local().Format(time.TimeOnly))
		_, err = fmt.Fprintln(a.out, link)
		return err
	})
	return cmd
}

// browserTimeout is how long an opener has to fail. One that is the browser itself goes on running.
const browserTimeout = 2 * time.Second

func openBrowser(ctx context.Context, link string) error {
	opener := "open"
	if runtime.GOOS != "darwin" {
		if opener = "xdg-open"; cmp.Or(variable("BROWSER"), variable("DISPLAY"), variable("WAYLAND_DISPLAY")) == "" {
			return errors.New("there is no display")
		}
	}
	opener = cmp.Or(variable("BROWSER"), opener)
	browser := exec.CommandContext(context.WithoutCancel(ctx), opener, link)
	browser.Env = slices.DeleteFunc(os.Environ(), func(entry string) bool { return strings.HasPrefix(entry, "ROOST_") })
	browser.SysProcAttr = &syscall.SysProcAttr{Setsid: true}
	if err := browser.Start(); err != nil {
		return err
	}
	ended := make(chan error, 1)
	go func() { ended <- browser.Wait() }()
	select {
	case err := <-ended:
		if err != nil {
			return fmt.Errorf("%s: %w", opener, err)
		}
	case <-time.After(browserTimeout):
	}
	return nil
}
