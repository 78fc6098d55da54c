package workers

import (
	"cmp"
	"errors"
	"fmt"
	"net/http"
	"net/url"
	"time"

	"google.golang.org/protobuf/proto"

	"github.com/roost/roost/commands/access"
	"github.com/roost/roost/commands/api/respond"
	"github.com/roost/roost/projections/views"
	"github.com/roost/roost/proto/apierr"
	"github.com/roost/roost/proto/codec"
	"github.com/roost/roost/proto/kinds"
	v1 "github.com/roost/roost/proto/roost/v1"
	"github.com/roost/roost/proto/subjects"
	"github.com/roost/roost/workers/protocol/ingress"
)

const (
	maxInspections = 4096
	maxTail        = 1_000_000
)

// inspected is an actor or an executable whose program is asked for.
type inspected struct {
	ref         kinds.Ref
	target      *v1.IngressCall_Target
	hasTerminal bool
	// worker is empty while the program has none, and down is set if that is so.
	worker string
	down   bool
}

// inspection serves a request through a worker's ingress, or returns an error before it
// has written anything. The ingress is nil while the program has no worker.
type inspection func(ingress.Ingress, inspected) error

// door reads a request's parameters, and returns what serves it if they have no faults. That
// returns an error only if it has written nothing.
type door func(http.ResponseWriter, *http.Request, *apierr.Faults) func(kinds.Ref) error

// mountInspector adds the logs and terminals of executables and actors, and commands and copies in actors.
func (s *Set) mountInspector(mux *http.ServeMux) {
	open := access.NewShares(maxInspections, access.Generous)
	for _, route := range []struct {
		method string
		kind   kinds.Kind
		verb   subjects.Verb
		action access.Action
		door   door
	}{
		{http.MethodGet, kinds.Executable, subjects.Logs, access.Read, s.onWorker(logs)},
		{http.MethodGet, kinds.Executable, subjects.Attach, access.Attach, s.onWorker(attach)},
		{http.MethodGet, kinds.Actor, subjects.Logs, access.Read, s.actorLogs},
		{http.MethodGet, kinds.Actor, subjects.Attach, access.Attach, s.onWorker(attach)},
		{http.MethodGet, kinds.Actor, subjects.Exec, access.Enter, s.exec},
		{http.MethodPost, kinds.Actor, subjects.Exec, access.Enter, s.exec},
		{http.MethodGet, kinds.Actor, subjects.Files, access.Enter, s.copy},
		{http.MethodPut, kinds.Actor, subjects.Files, access.Enter, s.copy},
	} {
		kind := route.kind
		mux.HandleFunc(route.method+" /v1/tenants/{tenant}/"+kind.Plural()+"/{name}/"+string(route.verb), func(w http.ResponseWriter, r *http.Request) {
			var faults apierr.Faults
			caller, ref, serve := access.From(r.Context()), kind.Ref(r.PathValue("tenant"), r.PathValue("name")), route.door(w, r, &faults)
			faults.Check("tenant", kind.CheckTenant(ref.Tenant))
			faults.Check("name", kind.CheckName(ref.Name))
			err := cmp.Or(faults.Err(), access.Check(s.config.Store, caller, route.action, ref))
			if err == nil && !open.Take(caller.Tenant(), 1) {
				err = apierr.New(v1.Error_RESOURCE_EXHAUSTED, "%d logs, terminals, commands and copies are open already, of at most %d", open.Used(), maxInspections)
			}
			if err == nil {
				defer open.Give(caller.Tenant(), 1)
				err = serve(ref)
			}
			if err != nil {
				respond.Failure(codec.JSON, err).ToHTTP(w)
			}
		})
	}
}

func (s *Set) onWorker(parse func(http.ResponseWriter, *http.Request, *apierr.Faults) inspection) door {
	return func(w http.ResponseWriter, r *http.Request, faults *apierr.Faults) func(kinds.Ref) error {
		serve := parse(w, r, faults)
		return func(ref kinds.Ref) error { return s.inspect(r, ref, serve) }
	}
}

// inspect waits for a program that has yet to reach its worker. The object's own deadline bounds that, or the worker's lease.
func (s *Set) inspect(r *http.Request, ref kinds.Ref, serve inspection) error {
	for delay := time.Millisecond; ; delay = min(2*delay, 250*time.Millisecond) {
		found, err := s.find(ref)
		if err != nil {
			return err
		}
		if found.down {
			return apierr.New(v1.Error_FAILED_PRECONDITION, "the logs and terminal of %s are on worker %q, which is down", ref, found.worker)
		}
		if in := s.directory.Ingress(found.worker); in != nil || found.worker == "" {
			err = serve(in, found)
		} else {
			err = ingress.ErrNotNow
		}
		if !errors.Is(err, ingress.ErrNotNow) {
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

func (s *Set) find(ref kinds.Ref) (found inspected, refusal error) {
	found.ref, found.target = ref, &v1.IngressCall_Target{Kind: string(ref.Kind), ExitCode: -1}
	err := s.config.Store.Read(func(state views.State) {
		object := state.Get(ref)
		switch o := object.(type) {
		case *v1.Executable:
			status := o.GetStatus()
			found.worker, found.target.Over, found.target.HadTerminal = status.GetWorker(), status.GetState().Ended(), status.GetTerminalSocketPath() != ""
			// After the launch the spec may have changed.
			found.hasTerminal = found.target.GetHadTerminal() || status.GetStartupTimestamp() == nil && o.GetSpec().GetTerminal() != nil
			if status.ExitCode != nil {
				found.target.ExitCode = status.GetExitCode()
			}
		case *v1.Actor:
			found.worker, found.target.Over = o.GetStatus().Host(), o.GetStatus().GetWorker() == ""
			if found.hasTerminal = state.TemplateOf(o).GetSpec().GetExecutable().GetTerminal() != nil; found.worker == "" {
				refusal = apierr.New(v1.Error_FAILED_PRECONDITION, "%s is %s, and no worker has its terminal", ref, o.GetStatus().GetState())
			}
		default:
			refusal = ref.NotFound()
			return
		}
		word, message := ref.Kind.Status(object)
		found.target.Uid, found.target.Description = object.GetMetadata().GetUid(), fmt.Sprintf("%s is %s: %s", ref, word, apierr.Clip(message))
		found.down = found.worker != "" && !state.Worker(found.worker).GetStatus().GetState().Up()
	})
	return found, errors.Join(err, refusal)
}

func logs(w http.ResponseWriter, r *http.Request, faults *apierr.Faults) inspection {
	request := &v1.LogsRequest{}
	readParameters(r, request, faults)
	checkLogsRequest(request, faults)
	return func(in ingress.Ingress, found inspected) error {
		switch {
		case found.hasTerminal && request.GetSource() <= v1.LogsRequest_STDERR:
			return errHasTerminal(found.ref)
		case in != nil:
			return in.ServeLogs(w, r, found.target, request)
		case request.GetFollow() && !found.target.GetOver():
			return ingress.ErrNotNow
		default:
			return nil // it has printed nothing
		}
	}
}

func errHasTerminal(ref kinds.Ref) error {
	return apierr.Invalid("source", "%s has a terminal, so it has no stdout or stderr; attach to it", ref)
}

func attach(w http.ResponseWriter, r *http.Request, faults *apierr.Faults) inspection {
	request := &v1.AttachRequest{}
	readParameters(r, request, faults)
	return func(in ingress.Ingress, found inspected) error {
		switch {
		case !found.hasTerminal:
			return apierr.New(v1.Error_FAILED_PRECONDITION, "%s has no terminal; read its logs, or create it with one", found.ref)
		case in != nil:
			return in.ServeTerminal(w, r, found.target, request)
		case found.target.GetOver():
			return apierr.New(v1.Error_FAILED_PRECONDITION, "no terminal is open: %s", found.target.GetDescription())
		default:
			return ingress.ErrNotNow
		}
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
