package gateway

import (
	"net/http"
	"net/url"
	"strings"
	"time"
	"unicode/utf8"

	"github.com/roost/roost/proto/apierr"
	"github.com/roost/roost/proto/codec"
	"github.com/roost/roost/proto/kinds"
	v1 "github.com/roost/roost/proto/roost/v1"
	"github.com/roost/roost/proto/sys/filetree"
	"github.com/roost/roost/workers/protocol/ingress"
)

// copy moves a file or a folder into an actor's data directory, or out of it.
func (g *Gateway) copy(w http.ResponseWriter, r *http.Request, violations *apierr.Faults) handler {
	parameters, err := url.ParseQuery(r.URL.RawQuery)
	violations.Check("query", err)
	if err := filetree.CheckPath(parameters.Get("path")); err != nil {
		violations.Add("path", "%v; a copy stays in the actor's data directory", err)
	}
	if entry := parameters.Get("entry"); filetree.CheckPath(entry) != nil || strings.Contains(entry, "/") {
		violations.Add("entry", "must be the name of one file or folder")
	}
	request := &v1.CopyRequest{}
	call := &v1.InsideCall{MaxCopyBytes: g.config.MaxCopyBytes, Work: &v1.InsideCall_CopyOut{CopyOut: request}}
	call.RawPath, call.RawEntry = takeRawName(parameters, "path"), takeRawName(parameters, "entry")
	codec.FillFromQuery(request, parameters, violations)
	_, err = filetree.ParseMode(request.GetMode())
	violations.Check("mode", err)
	if r.Method == http.MethodPut {
		call.Work = &v1.InsideCall_CopyIn{CopyIn: request}
		if !ingress.IsFolder(r) {
			request.Size = max(request.GetSize(), r.ContentLength)
		}
	}
	return func(ref kinds.Ref) error {
		if err := ingress.CopyLimit(g.config.MaxCopyBytes).Check(request.GetSize()); err != nil {
			return err
		}
		// The worker's own deadline does not free a server that is stuck on a slow caller.
		controller := http.NewResponseController(w)
		deadline := time.Now().Add(g.config.WakeTimeout + g.config.TransferTimeout)
		_, _ = controller.SetReadDeadline(deadline), controller.SetWriteDeadline(deadline) // a closed connection says so itself
		return g.enter(w, r, ref, call)
	}
}

// takeRawName returns a file's name if that is not UTF-8, and leaves it escaped in the parameters, which hold only text.
func takeRawName(parameters url.Values, key string) []byte {
	name := parameters.Get(key)
	if utf8.ValidString(name) {
		return nil
	}
	parameters[key][0] = url.PathEscape(name)
	return []byte(name)
}
