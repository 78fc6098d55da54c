package workers

import (
	"errors"
	"math"
	"net/http"
	"net/url"
	"strings"
	"time"
	"unicode/utf8"

	"go.uber.org/zap"

	"github.com/roost/roost/commands/access"
	"github.com/roost/roost/projections/views"
	"github.com/roost/roost/proto/apierr"
	"github.com/roost/roost/proto/codec"
	"github.com/roost/roost/proto/kinds"
	v1 "github.com/roost/roost/proto/roost/v1"
	"github.com/roost/roost/proto/subjects"
	"github.com/roost/roost/proto/sys/filetree"
	"github.com/roost/roost/proto/sys/trace"
	"github.com/roost/roost/workers/agent/inside"
	"github.com/roost/roost/workers/protocol/ingress"
)

// maxCommandBytes keeps a command, which travels to its worker in the URL and in a header, within what that reads.
const maxCommandBytes = 64 << 10

func (s *Set) exec(w http.ResponseWriter, r *http.Request, faults *apierr.Faults) func(kinds.Ref) error {
	parameters, err := url.ParseQuery(r.URL.RawQuery)
	faults.Check("query", err)
	// These are taken as they are, since an argument may be empty.
	command, env := parameters["command"], parameters["env"]
	delete(parameters, "command")
	delete(parameters, "env")
	request := &v1.ExecRequest{}
	codec.FillFromQuery(request, parameters, faults)
	request.Command, request.Env = command, env
	checkExecRequest(request, faults)
	if r.Method != http.MethodPost && !strings.EqualFold(r.Header.Get("Upgrade"), "websocket") {
		faults.Add("method", "must be POST, unless the request opens a WebSocket")
	}
	return func(ref kinds.Ref) error {
		if r.ContentLength > inside.MaxWholeBytes {
			return inside.ErrTooMuchInput
		}
		return s.enter(w, r, ref, &v1.InsideCall{Work: &v1.InsideCall_Exec{Exec: request}})
	}
}

func checkExecRequest(request *v1.ExecRequest, faults *apierr.Faults) {
	if len(request.GetCommand()) == 0 || request.GetCommand()[0] == "" {
		faults.Add("command", "must name a program; repeat it for each argument")
	}
	for field, texts := range map[string][]string{"command": request.GetCommand(), "env": request.GetEnv(), "directory": {request.GetDirectory()}} {
		if all := strings.Join(texts, " "); !utf8.ValidString(all) || strings.ContainsRune(all, 0) {
			faults.Add(field, "must be UTF-8 without a NUL")
		} else if len(all) > maxCommandBytes {
			faults.Add(field, "must be at most %d bytes in all", maxCommandBytes)
		}
	}
	for _, entry := range request.GetEnv() {
		if strings.IndexByte(entry, '=') < 1 {
			faults.Add("env", "%s is not NAME=VALUE", apierr.Quote(entry))
		}
	}
	if max(request.GetCols(), request.GetRows()) > math.MaxInt16 {
		faults.Add("cols", "a terminal has at most %d columns and rows", math.MaxInt16)
	}
}

func (s *Set) copy(w http.ResponseWriter, r *http.Request, faults *apierr.Faults) func(kinds.Ref) error {
	parameters, err := url.ParseQuery(r.URL.RawQuery)
	faults.Check("query", err)
	if err := filetree.CheckPath(parameters.Get("path")); err != nil {
		faults.Add("path", "%v; a copy stays in the actor's data directory", err)
	}
	if entry := parameters.Get("entry"); filetree.CheckPath(entry) != nil || strings.Contains(entry, "/") {
		faults.Add("entry", "must be the name of one file or folder")
	}
	request := &v1.CopyRequest{}
	call := &v1.InsideCall{MaxCopyBytes: s.config.MaxCopyBytes, Work: &v1.InsideCall_CopyOut{CopyOut: request}}
	call.RawPath, call.RawEntry = takeRawName(parameters, "path"), takeRawName(parameters, "entry")
	codec.FillFromQuery(request, parameters, faults)
	_, err = filetree.ParseMode(request.GetMode())
	faults.Check("mode", err)
	if r.Method == http.MethodPut {
		if call.Work = (&v1.InsideCall_CopyIn{CopyIn: request}); !inside.IsFolder(r) {
			request.Size = max(request.GetSize(), r.ContentLength)
		}
	}
	return func(ref kinds.Ref) error {
		if err := inside.CopyLimit(s.config.MaxCopyBytes).Check(request.GetSize()); err != nil {
			return err
		}
		// The worker's own deadline does not free a server that is stuck on a slow caller.
		controller, deadline := http.NewResponseController(w), time.Now().Add(s.config.Router.WakeTimeout+s.config.Host.Timeouts.Snapshot)
		_, _ = controller.SetReadDeadline(deadline), controller.SetWriteDeadline(deadline) // a closed connection says so itself
		return s.enter(w, r, ref, call)
	}
}

// takeRawName returns a file's name if that is not UTF-8, and leaves it escaped in the parameters, which hold only text.
func takeRawName(parameters url.Values, key string) []byte {
	name := parameters.Get(key)
	if utf8.ValidString(name) {
		return nil
	}
	parameters[key][0] = url.PathEscape(name)
	return []byte(name)
}

// enter wakes an actor as a request would, and hands the call to its worker. For one that is awake it logs nothing.
func (s *Set) enter(w http.ResponseWriter, r *http.Request, ref kinds.Ref, call *v1.InsideCall) error {
	ctx, arrived := trace.With(r.Context(), r.Header.Get(subjects.HeaderTraceparent)), time.Now()
	// The event log has no record of this. The query is left out, since a command may hold secrets.
	s.config.Logger.Info("a caller looks inside an actor", zap.String("principal", access.From(ctx).Principal()), zap.Stringer("actor", ref), zap.String("route", r.Pattern))
	for {
		actor, err := s.admit(access.From(ctx), ref, call)
		if err != nil {
			return err
		}
		if in := s.directory.Ingress(actor.GetStatus().GetWorker()); in != nil && actor.GetStatus().GetState() == v1.Actor_RUNNING {
			if err := in.ServeInside(w, r, call); !errors.Is(err, ingress.ErrNotNow) {
				return err
			}
		}
		if err := s.router.Park(ctx, actor, arrived); err != nil {
			return err
		}
	}
}

// admit aims the call at the actor's current attempt. It runs on every try, since the name may by then be another actor's.
func (s *Set) admit(caller access.Caller, ref kinds.Ref, call *v1.InsideCall) (actor *v1.Actor, refusal error) {
	err := s.config.Store.Read(func(state views.State) {
		actor, refusal = state.Actor(ref.Tenant, ref.Name), caller.May(state, access.Enter, ref)
		switch status := actor.GetStatus(); {
		case refusal != nil:
		case actor == nil || status.GetState() == v1.Actor_DELETING || status.GetGolden():
			refusal = ref.NotFound()
		default:
			if call.Uid, call.Attempt = actor.GetMetadata().GetUid(), status.GetAttempt(); caller.Distrusted(state) {
				call.TemplateUid = state.TemplateOf(actor).GetMetadata().GetUid()
			}
		}
	})
	return actor, errors.Join(err, refusal)
}
