package query

import (
	"maps"
	"net/http"
	"net/url"
	"slices"
	"strings"

	"google.golang.org/protobuf/proto"

	"github.com/roost/roost/commands/access"
	"github.com/roost/roost/commands/api/respond"
	"github.com/roost/roost/proto/apierr"
	"github.com/roost/roost/proto/codec"
	"github.com/roost/roost/proto/kinds"
	v1 "github.com/roost/roost/proto/roost/v1"
	"github.com/roost/roost/proto/subjects"
)

const watchPath = "/v1/watch"

var byPlural = func() map[string]kinds.Kind {
	all := map[string]kinds.Kind{}
	for _, kind := range kinds.All() {
		all[kind.Plural()] = kind
	}
	return all
}()

// ServeHTTP answers the GET routes under /v1/.
func (s *Service) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	format := codec.FormatOf(r.Header.Get("Accept"))
	q, err := parseRequest(r)
	switch {
	case err != nil:
		respond.Failure(format, err).ToHTTP(w)
	case r.Method != http.MethodGet && r.Method != http.MethodHead:
		respond.WrongMethod(w, http.MethodGet)
	case r.URL.Path == watchPath:
		s.watch(w, r, q)
	default:
		s.deliver(w, q.caller, s.reply(r.Context(), q, format))
	}
}

func parseRequest(r *http.Request) (query, error) {
	parameters, err := url.ParseQuery(r.URL.RawQuery)
	if err != nil {
		return query{}, apierr.New(v1.Error_INVALID_ARGUMENT, "the query string is malformed: %v", err)
	}
	q, name, err := parsePath(r.URL.Path)
	q.caller = access.From(r.Context())
	if q.tenant == "" && name == "" {
		q.tenant = subjects.TenantOf(parameters.Get("tenant"))
		parameters.Del("tenant")
	}
	if name != "" {
		parameters.Add("name", name)
	}
	// A browser's EventSource reconnects to the same URL with this header.
	if last := r.Header.Get("Last-Event-ID"); last != "" && r.URL.Path == watchPath {
		parameters.Set("after", last)
	}
	q.decode = func(request proto.Message, violations *apierr.Faults) error {
		codec.FillFromQuery(request, parameters, violations)
		return nil
	}
	return q, err
}

// parsePath reads [tenants/T/]<kind>s[/NAME[/history|components]], watch or changes.
func parsePath(path string) (q query, name string, err error) {
	words := strings.Split(strings.Trim(strings.TrimPrefix(path, "/v1/"), "/"), "/")
	if path == watchPath || len(words) == 1 && words[0] == string(subjects.Changes) {
		return query{verb: subjects.Changes}, "", nil
	}
	if len(words) > 2 && words[0] == kinds.Tenant.Plural() && words[2] != string(subjects.History) {
		q.tenant, words = subjects.TenantOf(words[1]), words[2:]
	}
	q.kind = byPlural[words[0]]
	switch {
	case q.kind == "":
		err = apierr.New(v1.Error_NOT_FOUND, "no route has %s; %s",
			apierr.Quote(words[0]), apierr.Suggest(words[0], slices.Sorted(maps.Keys(byPlural))))
	case len(words) == 1:
		q.verb = subjects.List
	case len(words) == 2:
		q.verb, name = subjects.Get, words[1]
	case len(words) == 3 && words[2] == string(subjects.History):
		q.verb, name = subjects.History, words[1]
	case len(words) == 3 && words[2] == string(subjects.Components) && q.kind == kinds.Application:
		q.verb, name = subjects.Components, words[1]
	default:
		err = apierr.New(v1.Error_NOT_FOUND, "there is no route %s", apierr.Quote(path))
	}
	return q, name, err
}
