package workers

import (
	"net/http"

	"github.com/roost/roost/commands/access"
	"github.com/roost/roost/commands/api/respond"
	"github.com/roost/roost/proto/codec"
	"github.com/roost/roost/proto/kinds"
	"github.com/roost/roost/workers/gateway/identity"
	"github.com/roost/roost/workers/gateway/self"
	"github.com/roost/roost/workers/protocol"
)

func (s *Set) newDoor() *self.Door {
	config := s.config
	return &self.Door{
		Store: config.Store, Writer: config.Writer, Issuer: &identity.Issuer{Name: config.IdentityIssuer, Ring: config.Keys.ring},
		Domain: config.Router.Domain, Router: s.router,
	}
}

// WithPublicKeys answers the requests for the keys of identity tokens, which need no token, and passes on the rest.
func (s *Set) WithPublicKeys(rest http.Handler) http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		switch path := r.URL.Path; {
		case path != identity.KeysPath && path != identity.DiscoveryPath:
			rest.ServeHTTP(w, r)
		case r.Method != http.MethodGet:
			respond.WrongMethod(w, http.MethodGet)
		case path == identity.KeysPath:
			s.door.Issuer.ServeKeys(w, r)
		default:
			s.door.Issuer.ServeDiscovery(w, r)
		}
	})
}

// serveSelf takes what another worker's programs send to their doors.
func (s *Set) serveSelf(w http.ResponseWriter, r *http.Request) {
	worker := r.PathValue("worker")
	err := access.Check(s.config.Store, access.From(r.Context()), access.Work, kinds.Worker.Ref("", worker))
	var sent *http.Request
	if err == nil {
		sent, err = protocol.UnwrapSelfRequest(r)
	}
	if err != nil {
		respond.Failure(codec.JSON, err).ToHTTP(w)
		return
	}
	s.door.Serve(w, sent, worker, kinds.Actor.Ref(r.PathValue("tenant"), r.PathValue("name")), r.PathValue("uid"))
}
