package gateway

import (
	"net/http"

	"github.com/roost/roost/commands/access"
	"github.com/roost/roost/proto/kinds"
	"github.com/roost/roost/workers/protocol"
)

// serveSelf takes what a program on another worker has sent to its own API.
func (g *Gateway) serveSelf(w http.ResponseWriter, r *http.Request) error {
	worker := r.PathValue("worker")
	if err := access.Check(g.config.Store, access.From(r.Context()), access.Work, kinds.Worker.Ref("", worker)); err != nil {
		return err
	}
	sent, err := protocol.UnwrapSelfRequest(r)
	if err != nil {
		return err
	}
	g.config.Self.Serve(w, sent, worker, kinds.Actor.Ref(r.PathValue("tenant"), r.PathValue("name")), r.PathValue("uid"))
	return nil
}
