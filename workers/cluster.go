package workers

import (
	"context"
	"net/http"

	"github.com/nats-io/nats.go"
)

// Cluster is what the workers of a server in a cluster need. Such a server embeds no worker:
// its own joins the writer as any other does.
type Cluster struct {
	// Conn is in an account that only servers reach.
	Conn *nats.Conn
	// AtWriter passes requests on to the writer's server, unless that is this one.
	AtWriter func(here http.Handler) http.Handler
}

// Confirm returns nil if this server was still the writer at some moment after the call.
type Confirm func(context.Context) error

// Unrivalled is the Confirm of a server that has no peers.
func Unrivalled(context.Context) error { return nil }
