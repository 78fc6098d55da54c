// Package console serves the web console: its page, its sessions, and the queries
// that it needs beyond the API's.
package console

import (
	"net/http"
	"strings"
	"time"

	"github.com/spf13/pflag"
	"google.golang.org/protobuf/proto"

	"github.com/roost/roost/commands"
	"github.com/roost/roost/commands/access"
	"github.com/roost/roost/commands/api/respond"
	"github.com/roost/roost/projections"
	"github.com/roost/roost/proto/codec"
)

// PagePath is where a browser finds the console.
const PagePath = "/ui/"

// Settings are those of `roost serve`.
type Settings struct {
	LinkTTL, SessionTTL time.Duration
}

// Bind makes a flag of each.
func (s *Settings) Bind(flags *pflag.FlagSet) {
	flags.DurationVar(&s.LinkTTL, "console-link-ttl", 5*time.Minute, "how long a link from roost ui may go unused")
	flags.DurationVar(&s.SessionTTL, "console-session-ttl", 24*time.Hour, "how long a browser stays signed in")
}

// Config is what the console works with.
type Config struct {
	Settings
	Store          *projections.Store
	Gate           *access.Authenticator
	Sender         commands.Sender
	WatchKeepalive time.Duration
}

// Console keeps no state, so any server can answer any of its requests.
type Console struct {
	Config
}

// New returns a console.
func New(config Config) *Console { return &Console{config} }

// Mount adds the routes that need a caller.
func (c *Console) Mount(mux *http.ServeMux) {
	mux.HandleFunc("POST /v1/console/tickets", func(w http.ResponseWriter, r *http.Request) {
		ticket, err := c.invite(r.Context())
		reply(w, r, ticket, err)
	})
	for path, answer := range map[string]func(query) (proto.Message, error){
		"viewer":                                 c.viewer,
		"census":                                 c.census,
		"activity":                               c.activity,
		"operations":                             c.operations,
		"workers":                                c.workers,
		"workers/{name}/actors":                  c.actorsOnWorker,
		"tenants/{tenant}/actors/{name}/lineage": c.lineage,
		"tenants/{tenant}/pools/{name}/use":      c.poolUse,
		"tenants/{tenant}/pools/{name}/items/{group}": c.poolItems,
	} {
		mux.HandleFunc("GET /v1/console/"+path, func(w http.ResponseWriter, r *http.Request) {
			q, err := readQuery(r)
			var message proto.Message
			if err == nil {
				message, err = answer(q)
			}
			reply(w, r, message, err)
		})
	}
}

// Front serves the page and signs browsers in. It hands a session's requests to api, with
// their caller, and all others to rest.
func (c *Console) Front(tokenOf func(*http.Request) string, api, rest http.Handler) http.Handler {
	sessions := c.forSessions(api)
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		switch path, secret := r.URL.Path, tokenOf(r); {
		case strings.HasPrefix(path, PagePath):
			servePage(w, r)
		case path+"/" == PagePath, path == "/" && strings.Contains(r.Header.Get("Accept"), "text/html"):
			http.Redirect(w, r, PagePath, http.StatusFound)
		case path == sessionPath && r.Method == http.MethodPost:
			session, err := c.redeem(r.Context(), secret)
			reply(w, r, session, err)
		case strings.HasPrefix(secret, sessionPrefix):
			c.authenticate(w, r, secret, sessions)
		default:
			rest.ServeHTTP(w, r)
		}
	})
}

func reply(w http.ResponseWriter, r *http.Request, message proto.Message, err error) {
	answer := respond.Reply{Format: codec.FormatOf(r.Header.Get("Accept"))}
	var wire []byte
	if err == nil {
		wire, err = codec.Marshal(message)
	}
	if err == nil {
		answer.Body, err = answer.Format.Encode(message.ProtoReflect().Descriptor(), wire)
	}
	if err != nil {
		answer = respond.Failure(answer.Format, err)
	}
	w.Header().Set("Cache-Control", "no-store")
	answer.ToHTTP(w)
}
