package query

import (
	"cmp"
	"net/http"
	"time"

	"github.com/roost/roost/commands/access"
	"github.com/roost/roost/commands/api/respond"
	"github.com/roost/roost/proto/apierr"
	v1 "github.com/roost/roost/proto/roost/v1"
)

const (
	// maxUnsent bounds the bytes of watches and large replies that HTTP callers have yet to accept.
	maxUnsent = 64 << 20
	// smallReply is what a socket takes without a reader.
	smallReply = 64 << 10
	// largeReplyTimeout is how long a caller may take over a large reply.
	largeReplyTimeout = time.Minute
)

// ownerOf names the share of maxUnsent that a caller's bytes count against. The admin has one like a
// tenant, under a name that none can have, so that its stuck watches do not stop the tenants'.
func ownerOf(caller access.Caller) string { return cmp.Or(caller.Tenant(), "_") }

// deliver writes a reply, unless too many bytes wait for the caller's tenant already.
func (s *Service) deliver(w http.ResponseWriter, caller access.Caller, reply respond.Reply) {
	owner, size := ownerOf(caller), len(reply.Body)
	if size <= smallReply {
		reply.ToHTTP(w)
		return
	}
	if !s.unsent.Take(owner, size) {
		respond.Failure(reply.Format, apierr.New(v1.Error_RESOURCE_EXHAUSTED,
			"%d MiB of replies and watches wait to be read, of at most %d MiB, and one tenant gets about half; "+
				"nobody can raise that, so read or close the open ones and try again",
			s.unsent.Used()>>20, maxUnsent>>20)).ToHTTP(w)
		return
	}
	defer s.unsent.Give(owner, size)
	_ = http.NewResponseController(w).SetWriteDeadline(time.Now().Add(largeReplyTimeout)) // a closed connection fails the write too
	reply.ToHTTP(w)
}
