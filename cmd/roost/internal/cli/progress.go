package cli

import (
	"context"
	"fmt"
	"sync"
	"time"

	"github.com/roost/roost/commands/client"
	"github.com/roost/roost/proto/kinds"
	"github.com/roost/roost/proto/sys/waits"
)

// showProgress prints an object's state whenever that changes, once a command
// has taken a second, and until stop is called. Without a terminal it says nothing.
func (a *app) showProgress(ctx context.Context, c *client.Client, ref kinds.Ref) (stop func()) {
	if !isTerminal(a.err) {
		return func() {}
	}
	ctx, cancel := context.WithCancel(ctx)
	var telling sync.WaitGroup
	telling.Go(func() {
		for told, began := "", time.Now(); ; {
			if waits.Sleep(ctx, time.Second) != nil {
				return
			}
			// Errors are ignored here, since the command itself reports them.
			if object, err := fetch(ctx, c, ref); err == nil && describeState(object) != told {
				told = describeState(object)
				a.notice("[%s] %s", age(time.Since(began)), told)
			}
		}
	})
	return func() {
		cancel()
		telling.Wait()
	}
}

// describeState reads `actor "acme/a" is RESUMING: its message`.
func describeState(object kinds.Object) string {
	ref := kinds.RefOf(object)
	switch state, message := ref.Kind.Status(object); {
	case state == "":
		return fmt.Sprint(ref, " exists")
	case message == "":
		return fmt.Sprint(ref, " is ", state)
	default:
		return fmt.Sprint(ref, " is ", state, ": ", message)
	}
}
