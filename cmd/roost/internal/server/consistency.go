package server

import (
	"net/http"
	"strconv"
	"strings"

	"github.com/roost/roost/commands/access"
	"github.com/roost/roost/commands/api/command"
	"github.com/roost/roost/commands/api/respond"
	"github.com/roost/roost/proto/apierr"
	"github.com/roost/roost/proto/codec"
	v1 "github.com/roost/roost/proto/roost/v1"
	"github.com/roost/roost/proto/subjects"
	"github.com/roost/roost/workers/protocol"
)

// hearsLeader is false for a server that its callers should leave for another.
func (s *server) hearsLeader() bool {
	return s.members.LeaderSilence() < s.settings.Cluster.FailoverWait
}

// requireLeaderContact refuses routed requests once no leader has been heard for a worker's lease.
// That bounds the age of the views by which the router authorizes callers.
func (s *server) requireLeaderContact(router http.Handler) http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if s.members.LeaderSilence() < s.settings.Workers.Lease {
			router.ServeHTTP(w, r)
			return
		}
		w.Header().Set("Retry-After", "1")
		respond.Failure(codec.JSON, apierr.New(v1.Error_UNAVAILABLE, "this server has lost touch with its cluster; try another")).ToHTTP(w)
	})
}

// linearizable puts the read barrier before every route, except those that apply it themselves or read no views.
func (s *server) linearizable(mux *http.ServeMux) http.Handler {
	current := s.withReadBarrier(mux)
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		switch handler, pattern := mux.Handler(r); pattern {
		case "/v1/", command.HTTPRoot, command.DryRunPath, protocol.Root, statusPath,
			"/metrics", "/debug/pprof/", "/debug/pprof/profile", "/":
			handler.ServeHTTP(w, r)
		default:
			current.ServeHTTP(w, r)
		}
	})
}

// withReadBarrier makes a route's reads linearizable, unless the caller asks for stale=true. Any token but the admin's
// may ask that only for logs, so that a revoked token cannot reach inside actors through a server that is cut off.
func (s *server) withReadBarrier(next http.Handler) http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		parameters := r.URL.Query()
		stale, err := strconv.ParseBool(parameters.Get("stale"))
		if err == nil {
			parameters.Del("stale")
			r.URL.RawQuery = parameters.Encode()
		}
		mayBeStale := access.From(r.Context()).IsAdmin() || strings.HasSuffix(r.URL.Path, "/"+string(subjects.Logs))
		if !stale || !mayBeStale {
			if err := s.store.Current(r.Context()); err != nil {
				respond.Failure(codec.JSON, err).ToHTTP(w)
				return
			}
		}
		next.ServeHTTP(w, r)
	})
}
