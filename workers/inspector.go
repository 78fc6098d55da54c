package workers

import (
	"errors"
	"net/http"
	"net/url"
	"time"

	"google.golang.org/protobuf/proto"

	"github.com/roost/roost/projections/views"
	"github.com/roost/roost/proto/apierr"
	"github.com/roost/roost/proto/codec"
	"github.com/roost/roost/proto/kinds"
	"github.com/roost/roost/proto/respond"
	v1 "github.com/roost/roost/proto/roost/v1"
	"github.com/roost/roost/proto/subjects"
	"github.com/roost/roost/workers/internal/host"
)

const (
	maxInspections = 4096
	maxTail        = 1_000_000
)

// inspection serves a request about one object, or returns an error before it has written anything.
type inspection func(object kinds.Object, hasTerminal bool) error

// Mount adds the routes that a worker's ingress answers: the logs and terminals of
// executables and actors. The caller has authenticated whoever reaches them.
func (s *Set) Mount(mux *http.ServeMux) {
	open := make(chan struct{}, maxInspections)
	for _, kind := range []kinds.Kind{kinds.Executable, kinds.Actor} {
		for verb, parse := range map[subjects.Verb]func(http.ResponseWriter, *http.Request, *apierr.Faults) inspection{subjects.Logs: s.logs, subjects.Attach: s.attach} {
			mux.HandleFunc("GET /v1/tenants/{tenant}/"+kind.Plural()+"/{name}/"+string(verb), func(w http.ResponseWriter, r *http.Request) {
				var faults apierr.Faults
				ref, serve := kind.Ref(r.PathValue("tenant"), r.PathValue("name")), parse(w, r, &faults)
				faults.Check("tenant", kind.CheckTenant(ref.Tenant))
				faults.Check("name", kind.CheckName(ref.Name))
				err := faults.Err()
				if err == nil {
					err = s.inspect(r, open, ref, serve)
				}
				if err != nil {
					respond.Failure(codec.JSON, err).ToHTTP(w)
				}
			})
		}
	}
}

// inspect waits for a program that has yet to reach its worker. The object's own deadline bounds that.
func (s *Set) inspect(r *http.Request, open chan struct{}, ref kinds.Ref, serve inspection) error {
	select {
	case open <- struct{}{}:
		defer func() { <-open }()
	default:
		return apierr.New(v1.Error_RESOURCE_EXHAUSTED, "%d logs and terminals are open already", maxInspections)
	}
	for delay := time.Millisecond; ; delay = min(2*delay, 250*time.Millisecond) {
		object, hasTerminal, err := s.program(ref)
		if err == nil {
			err = serve(object, hasTerminal)
		}
		if !errors.Is(err, host.ErrNotHereYet) {
			return err
		}
		select {
		case <-r.Context().Done():
			return r.Context().Err()
		case <-s.waking.Done():
			return err
		case <-time.After(delay):
		}
	}
}

func (s *Set) program(ref kinds.Ref) (object kinds.Object, hasTerminal bool, refusal error) {
	err := s.config.Store.Read(func(state views.State) {
		switch object = state.Get(ref); found := object.(type) {
		case *v1.Executable:
			// After the launch the spec may have changed.
			if hasTerminal = found.GetSpec().GetTerminal() != nil; found.GetStatus().GetStartupTimestamp() != nil {
				hasTerminal = found.GetStatus().GetTerminalSocketPath() != ""
			}
		case *v1.Actor:
			hasTerminal = state.Template(ref.Tenant, found.GetSpec().GetTemplate()).GetSpec().GetExecutable().GetTerminal() != nil
			if found.GetStatus().Host() == "" {
				refusal = apierr.New(v1.Error_FAILED_PRECONDITION, "%s is %s, and no worker has its logs or terminal", ref, found.GetStatus().GetState())
			}
		default:
			refusal = ref.NotFound()
		}
	})
	return object, hasTerminal, errors.Join(err, refusal)
}

func (s *Set) logs(w http.ResponseWriter, r *http.Request, faults *apierr.Faults) inspection {
	request := &v1.LogsRequest{}
	readParameters(r, request, faults)
	checkLogsRequest(request, faults)
	return func(object kinds.Object, hasTerminal bool) error {
		if hasTerminal && request.GetSource() <= v1.LogsRequest_STDERR {
			return apierr.Invalid("source", "%s has a terminal, so it has no stdout or stderr; attach to it", kinds.RefOf(object))
		}
		return s.agent.ServeLogs(w, r, object, request)
	}
}

func (s *Set) attach(w http.ResponseWriter, r *http.Request, faults *apierr.Faults) inspection {
	request := &v1.AttachRequest{}
	readParameters(r, request, faults)
	return func(object kinds.Object, hasTerminal bool) error {
		if !hasTerminal {
			return apierr.New(v1.Error_FAILED_PRECONDITION, "%s has no terminal; read its logs, or create it with one", kinds.RefOf(object))
		}
		return s.agent.ServeTerminal(w, r, object, request)
	}
}

func readParameters(r *http.Request, request proto.Message, faults *apierr.Faults) {
	parameters, err := url.ParseQuery(r.URL.RawQuery)
	faults.Check("query", err)
	codec.FillFromQuery(request, parameters, faults)
}

func checkLogsRequest(request *v1.LogsRequest, faults *apierr.Faults) {
	refuse := func(path string, faulty bool, message string) {
		if faulty {
			faults.Add(path, "%s", message)
		}
	}
	refuse("limit", request.Limit != nil && request.GetLimit() <= 0, "must be more than 0")
	refuse("limit", request.Limit != nil && request.GetFollow(), "cannot be given together with follow")
	if request.Tail != nil && (request.GetTail() < 1 || request.GetTail() > maxTail) {
		faults.Add("tail", "must be from 1 to %d", maxTail)
	}
	refuse("skip", request.GetSkip() < 0, "must be 0 or more")
	refuse("skip", request.GetSkip() > 0 && request.Tail != nil, "cannot be given together with tail")
	refuse("offset", request.GetOffset() < 0, "must be 0 or more")
	refuse("offset", request.GetOffset() > 0 && (request.Tail != nil || request.GetSkip() > 0), "cannot be given together with tail or skip")
}
