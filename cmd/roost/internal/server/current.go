package server

import (
	"context"
	"net/http"
	"strconv"
	"strings"
	"time"

	"github.com/roost/roost/commands/access"
	"github.com/roost/roost/commands/api/respond"
	"github.com/roost/roost/events"
	"github.com/roost/roost/proto/apierr"
	"github.com/roost/roost/proto/codec"
	v1 "github.com/roost/roost/proto/roost/v1"
	"github.com/roost/roost/proto/subjects"
)

// catchUp returns once the views hold every commit that the log had when it was called.
func (s *server) catchUp(ctx context.Context) error {
	if s.store.Shared() {
		return s.store.Current(ctx)
	}
	ctx, cancel := context.WithTimeout(ctx, s.settings.LogTimeout)
	defer cancel()
	end, err := s.storage.log.End(ctx)
	if err != nil {
		return err
	}
	return s.store.Await(ctx, func(head events.Head) bool { return head.Sequence >= end })
}

// inTouch reports whether a writer has been heard of lately.
func (s *server) inTouch(within time.Duration) bool {
	return s.cluster == nil || s.cluster.member.OutOfTouch() < within
}

// hearsWriter is false for a server that its callers should leave for another.
func (s *server) hearsWriter() bool { return s.inTouch(s.settings.Cluster.FailoverWait) }

// whileInTouch bounds how old the views can be by which the router lets callers in.
func (s *server) whileInTouch(router http.Handler) http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if s.inTouch(s.settings.Workers.Lease) {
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
