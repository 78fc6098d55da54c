package server

import (
	"context"
	"errors"
	"io"
	"net/http"
	"net/http/pprof"
	"sync"

	"github.com/prometheus/client_golang/prometheus/promhttp"

	"github.com/roost/roost/cmd/roost/internal/apidoc"
	"github.com/roost/roost/cmd/roost/internal/console"
	"github.com/roost/roost/commands/api/command"
	"github.com/roost/roost/commands/api/query"
	"github.com/roost/roost/commands/api/respond"
	"github.com/roost/roost/commands/registry"
	"github.com/roost/roost/events"
	"github.com/roost/roost/projections"
	"github.com/roost/roost/proto/apierr"
	"github.com/roost/roost/proto/codec"
	v1 "github.com/roost/roost/proto/roost/v1"
)

// probes serves /healthz and /readyz, which need no token, and passes on the rest.
func probes(ready func() bool, rest http.Handler) http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		switch path := r.URL.Path; {
		case path == "/healthz", path == "/readyz" && ready():
			_, _ = io.WriteString(w, "ok\n") // the prober has gone
		case path == "/readyz":
			notReady(w, r)
		default:
			rest.ServeHTTP(w, r)
		}
	})
}

func notReady(w http.ResponseWriter, _ *http.Request) {
	w.Header().Set("Retry-After", "1")
	respond.Failure(codec.JSON, apierr.New(v1.Error_UNAVAILABLE, "the server is starting or shutting down")).ToHTTP(w)
}

// routes is the API of a server that is ready until serving ends.
func (s *server) routes(serving context.Context, commandAPI *command.Service, queries *query.Service) http.Handler {
	mux := http.NewServeMux()
	mux.Handle(command.HTTPRoot, commandAPI.HTTPHandler())
	mux.Handle(command.DryRunPath, commandAPI.DryRunHandler())
	mux.Handle("/v1/", queries)
	s.workers.Mount(mux)
	mux.HandleFunc(statusPath, s.forOperators(s.status))
	web := console.New(console.Config{
		Settings: s.settings.Console, Store: s.store, Gate: s.gate, Sender: s.writer.As("console"), WatchKeepalive: s.settings.WatchKeepalive,
	})
	web.Mount(mux)
	mux.HandleFunc("/v1/admin/verify", s.forOperators(func(w http.ResponseWriter, r *http.Request) {
		// The views cannot close while they are being verified.
		ctx, cancel := context.WithCancel(r.Context())
		defer cancel()
		defer context.AfterFunc(serving, cancel)()
		s.verify(w, r.WithContext(ctx))
	}))
	mux.Handle("/v1/admin/backup", s.forOperators(s.backupHandler(serving)))
	mux.HandleFunc("GET "+apidoc.Path, serveOpenAPI)
	mux.Handle("/metrics", s.forOperators(promhttp.HandlerFor(s.metrics, promhttp.HandlerOpts{}).ServeHTTP))
	mux.HandleFunc("/debug/pprof/", s.forOperators(pprof.Index))
	mux.HandleFunc("/debug/pprof/profile", s.forOperators(pprof.Profile))
	mux.HandleFunc("/", func(w http.ResponseWriter, r *http.Request) {
		err := apierr.New(v1.Error_NOT_FOUND, "there is no route %s; the API is under /v1/", apierr.Quote(r.URL.Path))
		respond.Failure(codec.JSON, err).ToHTTP(w)
	})
	ready := func() bool { return serving.Err() == nil && s.hearsLeader() }
	api := s.linearizable(mux)
	withToken := s.identify(bearerToken, requireToken(isKnown, api))
	return probes(ready, web.Front(bearerToken, api, s.workers.WithPublicKeys(withToken)))
}

func (s *server) verify(w http.ResponseWriter, r *http.Request) {
	if r.Method != http.MethodPost {
		respond.WrongMethod(w, http.MethodPost)
		return
	}
	reply := respond.Reply{Format: codec.JSON}
	var report *v1.VerifyReport
	err := s.disk.Room(true) // for a second copy of the views
	if err == nil {
		report, err = s.store.Verify(r.Context())
	}
	if err == nil {
		reply.Body, err = codec.MarshalJSON(report)
	}
	if errors.Is(err, events.ErrDamaged) || errors.Is(err, projections.ErrDiverged) {
		err = apierr.New(v1.Error_DATA_LOSS, "%v", err)
	}
	if err != nil {
		reply = respond.Failure(codec.JSON, err)
	}
	reply.ToHTTP(w)
}

// Endpoints are the commands and queries of this build, whatever a server's settings.
func Endpoints() []apidoc.Endpoint { return apidoc.Endpoints(registry.New(registry.Policies{})) }

var openAPI = sync.OnceValues(func() ([]byte, error) { return apidoc.OpenAPI(Endpoints()) })

func serveOpenAPI(w http.ResponseWriter, _ *http.Request) {
	document, err := openAPI()
	if err != nil {
		respond.Failure(codec.JSON, err).ToHTTP(w)
		return
	}
	w.Header().Set("Content-Type", string(codec.JSON))
	_, _ = w.Write(document) // the caller has gone
}
