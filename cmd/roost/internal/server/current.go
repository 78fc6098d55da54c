package server

import (
	"net/http"
	"strconv"
	"strings"

	"github.com/roost/roost/commands/access"
	"github.com/roost/roost/commands/api/respond"
	"github.com/roost/roost/proto/apierr"
	"github.com/roost/roost/proto/codec"
	v1 "github.com/roost/roost/proto/roost/v1"
	"github.com/roost/roost/proto/subjects"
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

// onCurrentViews makes a route's reads linearizable, unless the caller asks for stale=true. A token
// gets only logs that way: one that was revoked must not reach inside actors through a server that is cut off.
func (s *server) onCurrentViews(next http.Handler) http.Handler {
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
