// Package self is the API that an actor's program reaches at $ROOST_SELF_URL. It runs on a server: the
// worker knows which actor a request is from, and passes the request on with that.
package self

import (
	"context"
	"io"
	"net/http"
	"net/url"
	"strings"
	"time"

	"google.golang.org/protobuf/proto"

	"github.com/roost/roost/commands"
	"github.com/roost/roost/commands/access"
	"github.com/roost/roost/commands/api/respond"
	"github.com/roost/roost/projections"
	"github.com/roost/roost/projections/views"
	"github.com/roost/roost/proto/apierr"
	"github.com/roost/roost/proto/codec"
	"github.com/roost/roost/proto/kinds"
	v1 "github.com/roost/roost/proto/roost/v1"
	"github.com/roost/roost/proto/subjects"
	"github.com/roost/roost/proto/syntax/names"
	"github.com/roost/roost/proto/sys/trace"
	"github.com/roost/roost/workers/gateway/identity"
	"github.com/roost/roost/workers/protocol/ingress"
)

const (
	maxBodyBytes = 4 << 10
	// readyTimeout is how long a suspend waits for the log to hear that the program is ready.
	readyTimeout = 5 * time.Second
	readyPoll    = 20 * time.Millisecond
)

// API is safe for concurrent use.
type API struct {
	Store  *projections.Store
	Writer *commands.Writer
	Issuer *identity.Issuer
	// Router takes the calls, whose hosts end in Domain.
	Router http.Handler
	Domain string
}

// program is the one that has sent a request.
type program struct {
	*API
	worker   string
	actor    *v1.Actor
	template *v1.Template
}

// Serve answers a request that a worker has from the program of an actor. Its URL is what follows $ROOST_SELF_URL.
func (api *API) Serve(w http.ResponseWriter, r *http.Request, worker string, ref kinds.Ref, uid string) {
	p := program{API: api, worker: worker}
	err := api.Store.Read(func(s views.State) {
		if actor := s.Actor(ref.Tenant, ref.Name); actor.GetMetadata().GetUid() == uid && actor.GetStatus().RunsOn(worker) {
			p.actor, p.template = actor, s.TemplateOf(actor)
		}
	})
	if err == nil && p.actor == nil {
		err = apierr.New(v1.Error_PERMISSION_DENIED, "this program is no longer that of %s", ref)
	}
	if err == nil {
		err = p.serve(w, r)
	}
	if err != nil {
		respond.Failure(codec.JSON, err).ToHTTP(w)
	}
}

// serve has written nothing if it returns an error.
func (p program) serve(w http.ResponseWriter, r *http.Request) error {
	path := strings.Trim(r.URL.Path, "/")
	action, isAction := actions[path]
	switch {
	case (path == "" || path == "keys") && r.Method != http.MethodGet:
		respond.WrongMethod(w, http.MethodGet)
	case isAction && r.Method != http.MethodPost:
		respond.WrongMethod(w, http.MethodPost)
	case path == "":
		return answer(w, p.describe(p.actor))
	case path == "keys":
		p.Issuer.ServeKeys(w, r)
	case !isAction && !strings.HasPrefix(r.URL.EscapedPath(), ingress.CallPath):
		return apierr.New(v1.Error_NOT_FOUND,
			"the self API has no %s; it has /, /hold, /release, /suspend, /wake, /token, /keys and /call/ACTOR/PATH", apierr.Quote(r.URL.Path))
	case p.actor.GetStatus().GetGolden():
		return apierr.New(v1.Error_FAILED_PRECONDITION,
			"this start only makes the template's golden snapshot, whose memory all its actors share; ask again from an actor")
	case isAction:
		reply, err := action(p, r)
		if err != nil {
			return err
		}
		return answer(w, reply)
	default:
		return p.call(w, r)
	}
	return nil
}

var actions = map[string]func(program, *http.Request) (proto.Message, error){
	"hold": func(p program, r *http.Request) (proto.Message, error) {
		hold := &v1.SelfHold{}
		return p.command(r, hold, &v1.SelfRequest{Wish: &v1.SelfRequest_Hold{Hold: hold}})
	},
	"release": func(p program, r *http.Request) (proto.Message, error) {
		release := &v1.SelfRelease{}
		return p.command(r, release, &v1.SelfRequest{Wish: &v1.SelfRequest_Release{Release: release}})
	},
	"wake": func(p program, r *http.Request) (proto.Message, error) {
		wake := &v1.WakeTime{}
		return p.command(r, wake, &v1.SelfRequest{Wish: &v1.SelfRequest_Wake{Wake: wake}})
	},
	"suspend": func(p program, r *http.Request) (proto.Message, error) {
		return p.command(r, &v1.SelfSuspend{}, &v1.SelfRequest{Wish: &v1.SelfRequest_Suspend{Suspend: true}})
	},
	"token": func(p program, r *http.Request) (proto.Message, error) {
		request := &v1.IdentityTokenRequest{}
		if err := read(r, request); err != nil {
			return nil, err
		}
		return p.Issuer.Sign(p.actor.GetMetadata(), p.template.GetMetadata(), request)
	},
}

// command fills body, which is a part of request, and sends that as the actor's own command.
func (p program) command(r *http.Request, body proto.Message, request *v1.SelfRequest) (proto.Message, error) {
	ref := kinds.RefOf(p.actor)
	request.Name, request.Uid, request.Worker = ref.Name, p.actor.GetMetadata().GetUid(), p.worker
	if err := read(r, body); err != nil {
		return nil, err
	}
	if err := p.Writer.Charge(ref.Tenant); err != nil {
		return nil, err
	}
	ctx := trace.With(r.Context(), r.Header.Get(subjects.HeaderTraceparent))
	sender := p.Writer.As(commands.Principal("actor:" + ref.Name))
	for began := time.Now(); ; time.Sleep(readyPoll) {
		reply := &v1.ActorReply{}
		err := sender.Call(ctx, ref, subjects.Self, request, reply)
		if !request.GetSuspend() || apierr.Code(err) != v1.Error_UNAVAILABLE || time.Since(began) > readyTimeout {
			return p.describe(reply.GetActor()), err
		}
	}
}

// read takes the fields from a JSON body, from the query, or from both.
func read(r *http.Request, into proto.Message) error {
	body, err := io.ReadAll(io.LimitReader(r.Body, maxBodyBytes+1))
	switch {
	case err != nil:
		return apierr.New(v1.Error_INVALID_ARGUMENT, "the body broke off: %v", err)
	case len(body) > maxBodyBytes:
		return apierr.New(v1.Error_INVALID_ARGUMENT, "the body is too large: the limit is %d bytes", maxBodyBytes)
	}
	var violations apierr.Faults
	if err := codec.JSON.Decode(body, into, &violations); err != nil {
		return err
	}
	codec.FillFromQuery(into, r.URL.Query(), &violations)
	return violations.Err()
}

func answer(w http.ResponseWriter, reply proto.Message) error {
	body, err := codec.MarshalJSON(reply)
	if err == nil {
		w.Header().Set("Cache-Control", "no-store")
		respond.Reply{Format: codec.JSON, Body: body}.ToHTTP(w)
	}
	return err
}

func (p program) describe(actor *v1.Actor) *v1.Self {
	metadata, status := actor.GetMetadata(), actor.GetStatus()
	return &v1.Self{
		Tenant: metadata.GetTenant(), Name: metadata.GetName(), Uid: metadata.GetUid(),
		Labels: metadata.GetLabels(), Annotations: metadata.GetAnnotations(),
		Template: p.template.GetMetadata().GetTenant() + "/" + p.template.GetMetadata().GetName(),
		Calls:    p.template.GetSpec().GetCalls(), Worker: p.worker, Golden: status.GetGolden(),
		Holds: status.GetHolds(), WakeTime: status.GetWakeTime(), ExpireTime: status.GetExpireTime(), SaveTime: status.GetSaveTime(),
	}
}

// call hands a request to the router, as one that may reach its actor.
func (p program) call(w http.ResponseWriter, r *http.Request) error {
	from := kinds.RefOf(p.actor)
	name, rest, _ := strings.Cut(strings.TrimPrefix(r.URL.EscapedPath(), ingress.CallPath), "/")
	if names.Check(name) != nil {
		return apierr.New(v1.Error_NOT_FOUND, "%s is not an actor's name; a call goes to /call/ACTOR/PATH", apierr.Quote(name))
	}
	if !p.template.GetSpec().MayCall(name) {
		return apierr.New(v1.Error_PERMISSION_DENIED, "%s does not list %q in spec.calls", kinds.RefOf(p.template), name)
	}
	target, err := url.ParseRequestURI("/" + rest)
	if err != nil {
		return apierr.New(v1.Error_INVALID_ARGUMENT, "the path cannot be read: %v", err)
	}
	target.RawQuery = r.URL.RawQuery
	out := r.Clone(asActor(r.Context(), from))
	out.URL, out.Host, out.RemoteAddr = target, name+"."+from.Tenant+"."+p.Domain, ""
	out.Header.Set(subjects.HeaderActor, from.Tenant+"/"+name)
	p.Router.ServeHTTP(w, out)
	return nil
}

func asActor(ctx context.Context, actor kinds.Ref) context.Context {
	return ingress.WithCaller(access.With(ctx, access.Admin()), actor.Tenant+"/"+actor.Name)
}
