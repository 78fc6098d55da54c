package link

import (
	"net/http"
	"net/http/httputil"
	"net/url"
	"sync"

	"github.com/roost/roost/commands/api/respond"
	"github.com/roost/roost/proto/apierr"
	"github.com/roost/roost/proto/codec"
	"github.com/roost/roost/proto/kinds"
	v1 "github.com/roost/roost/proto/roost/v1"
	"github.com/roost/roost/workers/protocol/ingress"
)

// SelfPattern is the route on which a worker passes on what a program sends to its own door.
const SelfPattern = Root + "{worker}/self/{tenant}/{name}/{uid}"

// The program's path travels in a header: in the URL it could lead the worker's token to another route.
const (
	headerSelfURI           = "Roost-Self-Uri"
	headerSelfAuthorization = "Roost-Self-Authorization"
)

// doorway has connections of its own, or calls that wait for an actor could hold up the report of its start.
type doorway struct {
	once      sync.Once
	transport *http.Transport
}

func (d *doorway) like(shared http.RoundTripper) http.RoundTripper {
	d.once.Do(func() {
		model, _ := shared.(*http.Transport)
		d.transport = model.Clone()
		d.transport.MaxConnsPerHost, d.transport.Proxy = 0, ingress.RefuseReplay
	})
	return d.transport
}

// ServeSelf implements host.Server. It tries once.
func (s *Server) ServeSelf(w http.ResponseWriter, r *http.Request, actor kinds.Ref, uid string) {
	base, ctx, done := s.servers.pick(r.Context())
	defer done()
	target, err := url.Parse(base + "/self/" + actor.Tenant + "/" + actor.Name + "/" + uid)
	passed := err == nil && ingress.Hop{
		Name: "the server", Transport: s.doorway.like(s.client.Transport), Cut: ctx,
		Prepare: func(out *httputil.ProxyRequest) {
			header := out.Out.Header
			header[headerSelfAuthorization] = header["Authorization"]
			header.Set(headerSelfURI, r.URL.RequestURI())
			header.Set("Authorization", "Bearer "+s.token)
			out.Out.URL, out.Out.Host = target, ""
		},
		Refused: func(*http.Response) bool { return false }, WillChange: func() bool { return true },
	}.Pass(w, r)
	if !passed {
		w.Header().Set("Retry-After", "1")
		respond.Failure(codec.JSON, apierr.New(v1.Error_UNAVAILABLE, "the server cannot be reached; nothing was done")).ToHTTP(w)
	}
}

// ProgramRequest returns a request on SelfPattern as the program has sent it.
func ProgramRequest(r *http.Request) (_ *http.Request, err error) {
	sent := r.Clone(r.Context())
	if sent.URL, err = url.ParseRequestURI(r.Header.Get(headerSelfURI)); err != nil {
		return nil, apierr.Invalid(headerSelfURI, "is not a path")
	}
	sent.Header.Del("Authorization")
	for _, value := range r.Header.Values(headerSelfAuthorization) {
		sent.Header.Add("Authorization", value)
	}
	return sent, nil
}
