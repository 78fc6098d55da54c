package gateway

import (
	"math"
	"net/http"
	"net/url"
	"strings"
	"unicode/utf8"

	"github.com/roost/roost/proto/apierr"
	"github.com/roost/roost/proto/codec"
	"github.com/roost/roost/proto/kinds"
	v1 "github.com/roost/roost/proto/roost/v1"
	"github.com/roost/roost/workers/protocol/ingress"
)

// maxCommandBytes keeps a command within the size of request header that a worker reads. It travels there in the URL and in a header.
const maxCommandBytes = 64 << 10

// exec runs a command in an actor.
func (g *Gateway) exec(w http.ResponseWriter, r *http.Request, violations *apierr.Faults) handler {
	parameters, err := url.ParseQuery(r.URL.RawQuery)
	violations.Check("query", err)
	// These are taken as they are, since an argument may be empty.
	command, env := parameters["command"], parameters["env"]
	delete(parameters, "command")
	delete(parameters, "env")
	request := &v1.ExecRequest{}
	codec.FillFromQuery(request, parameters, violations)
	request.Command, request.Env = command, env
	checkExecRequest(request, violations)
	if r.Method != http.MethodPost && !strings.EqualFold(r.Header.Get("Upgrade"), "websocket") {
		violations.Add("method", "must be POST, unless the request opens a WebSocket")
	}
	return func(ref kinds.Ref) error {
		if r.ContentLength > ingress.MaxBufferedBytes {
			return ingress.ErrTooMuchInput
		}
		return g.enter(w, r, ref, &v1.InsideCall{Work: &v1.InsideCall_Exec{Exec: request}})
	}
}

func checkExecRequest(request *v1.ExecRequest, violations *apierr.Faults) {
	if len(request.GetCommand()) == 0 || request.GetCommand()[0] == "" {
		violations.Add("command", "must name a program; repeat it for each argument")
	}
	fields := map[string][]string{"command": request.GetCommand(), "env": request.GetEnv(), "directory": {request.GetDirectory()}}
	for field, texts := range fields {
		if all := strings.Join(texts, " "); !utf8.ValidString(all) || strings.ContainsRune(all, 0) {
			violations.Add(field, "must be UTF-8 without a NUL")
		} else if len(all) > maxCommandBytes {
			violations.Add(field, "must be at most %d bytes in all", maxCommandBytes)
		}
	}
	for _, entry := range request.GetEnv() {
		if strings.IndexByte(entry, '=') < 1 {
			violations.Add("env", "%s is not NAME=VALUE", apierr.Quote(entry))
		}
	}
	if max(request.GetCols(), request.GetRows()) > math.MaxInt16 {
		violations.Add("cols", "a terminal has at most %d columns and rows", math.MaxInt16)
	}
}
