package ingress

import (
	"context"
	"net/http"
	"net/http/httputil"
	"strings"

	"github.com/roost/roost/proto/subjects"
)

// CallPath starts the path of a call from one actor to another, in a program's own API.
const CallPath = "/call/"

type callerKey struct{}

// WithCaller marks a request as one from an actor, given as tenant/name. It travels
// beside the request all the way, so no header can stand in for it.
func WithCaller(ctx context.Context, actor string) context.Context {
	return context.WithValue(ctx, callerKey{}, actor)
}

func callerOf(r *http.Request) string {
	actor, _ := r.Context().Value(callerKey{}).(string)
	return actor
}

// ToProgram prepares the last hop of a request. It removes any claim to be from an actor, and sets the true one.
func ToProgram(r *httputil.ProxyRequest) {
	r.SetXForwarded()
	for _, fields := range []http.Header{r.Out.Header, r.Out.Trailer} {
		for name := range fields {
			if looksLikeCallerHeader(name) {
				delete(fields, name)
			}
		}
	}
	// Over a connection that has become HTTP/2, further requests would reach the program unread.
	if strings.Contains(strings.ToLower(r.Out.Header.Get("Upgrade")), "h2") {
		r.Out.Header.Del("Upgrade")
		r.Out.Header.Del("Connection")
	}
	if actor := callerOf(r.In); actor != "" {
		r.Out.Header.Set(subjects.HeaderCaller, actor)
	}
}

// looksLikeCallerHeader also holds for names such as Roost_Caller, which CGI and WSGI turn into the same variable.
func looksLikeCallerHeader(name string) bool {
	const dash = len("Roost")
	return len(name) == len(subjects.HeaderCaller) && strings.EqualFold(name[:dash]+"-"+name[dash+1:], subjects.HeaderCaller)
}
