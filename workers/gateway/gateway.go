// Package gateway has the HTTP routes by which callers reach into programs: logs, terminals, commands, copies and
// uploads of code. It also serves what programs ask about themselves. It runs on a server, checks each
// request there, and hands it to the ingress of the program's worker.
package gateway

import (
	"context"
	"net/http"
	"net/url"
	"time"

	"go.uber.org/zap"
	"google.golang.org/protobuf/proto"

	"github.com/roost/roost/commands"
	"github.com/roost/roost/commands/access"
	"github.com/roost/roost/commands/api/respond"
	"github.com/roost/roost/projections"
	"github.com/roost/roost/proto/apierr"
	"github.com/roost/roost/proto/codec"
	"github.com/roost/roost/proto/kinds"
	v1 "github.com/roost/roost/proto/roost/v1"
	"github.com/roost/roost/proto/subjects"
	"github.com/roost/roost/workers/fleet"
	"github.com/roost/roost/workers/gateway/self"
	"github.com/roost/roost/workers/protocol"
	"github.com/roost/roost/workers/protocol/ingress"
	"github.com/roost/roost/workers/router"
)

// maxStreams bounds the logs, terminals, commands and copies that are open at once.
const maxStreams = 4096

// Config is what a gateway works with.
type Config struct {
	// Waking ends when the server starts no more programs, and Running when it stops altogether.
	Waking, Running context.Context
	Store           *projections.Store
	Writer          *commands.Writer
	Service         *fleet.Service
	Router          *router.Router
	Ingress         ingress.Lookup
	Self            *self.API
	// MaxCopyBytes bounds one copy into or out of an actor.
	MaxCopyBytes int64
	// KeepBundles is how long an upload is kept that no template names.
	KeepBundles time.Duration
	// WakeTimeout bounds the wait for an actor, and TransferTimeout one copy or upload.
	WakeTimeout, TransferTimeout time.Duration
	Logger                       *zap.Logger
}

// Gateway is safe for concurrent use.
type Gateway struct {
	config           Config
	streams, uploads *access.Shares
}

// New returns a gateway, which runs nothing of its own.
func New(config Config) *Gateway {
	return &Gateway{
		config:  config,
		streams: access.NewShares(maxStreams, access.Generous),
		uploads: access.NewShares(maxUploads, access.Generous),
	}
}

// handler serves a request for the program of an actor or an executable. It returns an error only if it has written nothing.
type handler func(kinds.Ref) error

// parser reads a request's parameters. The handler that it returns is called only if they have no violations.
type parser func(http.ResponseWriter, *http.Request, *apierr.Faults) handler

// Mount adds the routes. A request's context has its caller.
func (g *Gateway) Mount(mux *http.ServeMux) {
	for _, route := range []struct {
		method string
		kind   kinds.Kind
		verb   subjects.Verb
		action access.Action
		parse  parser
	}{
		{http.MethodGet, kinds.Executable, subjects.Logs, access.Read, g.executableLogs},
		{http.MethodGet, kinds.Executable, subjects.Attach, access.Attach, g.attach},
		{http.MethodGet, kinds.Actor, subjects.Logs, access.Read, g.actorLogs},
		{http.MethodGet, kinds.Actor, subjects.Attach, access.Attach, g.attach},
		{http.MethodGet, kinds.Actor, subjects.Exec, access.Enter, g.exec},
		{http.MethodPost, kinds.Actor, subjects.Exec, access.Enter, g.exec},
		{http.MethodGet, kinds.Actor, subjects.Files, access.Enter, g.copy},
		{http.MethodPut, kinds.Actor, subjects.Files, access.Enter, g.copy},
	} {
		pattern := route.method + " /v1/tenants/{tenant}/" + route.kind.Plural() + "/{name}/" + string(route.verb)
		mux.HandleFunc(pattern, orFailure(func(w http.ResponseWriter, r *http.Request) error {
			return g.serveStream(w, r, route.kind, route.action, route.parse)
		}))
	}
	mux.HandleFunc("PUT /v1/tenants/{tenant}/bundles/{digest}", orFailure(g.uploadBundle))
	mux.HandleFunc(protocol.RouteSelf.Pattern(), orFailure(g.serveSelf))
}

// orFailure answers with the error of a function that has written nothing.
func orFailure(serve func(http.ResponseWriter, *http.Request) error) http.HandlerFunc {
	return func(w http.ResponseWriter, r *http.Request) {
		if err := serve(w, r); err != nil {
			respond.Failure(codec.JSON, err).ToHTTP(w)
		}
	}
}

// serveStream checks the parameters, the caller's rights and the bound on streams, in that order, and then serves the request.
func (g *Gateway) serveStream(w http.ResponseWriter, r *http.Request, kind kinds.Kind, action access.Action, parse parser) error {
	var violations apierr.Faults
	serve := parse(w, r, &violations)
	ref := kind.Ref(r.PathValue("tenant"), r.PathValue("name"))
	violations.Check("tenant", kind.CheckTenant(ref.Tenant))
	violations.Check("name", kind.CheckName(ref.Name))
	if err := violations.Err(); err != nil {
		return err
	}
	caller := access.From(r.Context())
	if err := access.Check(g.config.Store, caller, action, ref); err != nil {
		return err
	}
	if !g.streams.Take(caller.Tenant(), 1) {
		return apierr.New(v1.Error_RESOURCE_EXHAUSTED, "%d logs, terminals, commands and copies are open already, of at most %d",
			g.streams.Used(), maxStreams)
	}
	defer g.streams.Give(caller.Tenant(), 1)
	return serve(ref)
}

func readParameters(r *http.Request, request proto.Message, violations *apierr.Faults) {
	parameters, err := url.ParseQuery(r.URL.RawQuery)
	violations.Check("query", err)
	codec.FillFromQuery(request, parameters, violations)
}
