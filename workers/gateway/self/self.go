// Package self is the server's side of a program's own door. A worker knows which
// actor a request is from, and passes it on with that.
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
	// readyPatience is how long a suspend waits for the log to hear that the program is ready.
	readyPatience = 5 * time.Second
	readyPoll     = 20 * time.Millisecond
)

// Door is safe for concurrent use.
type Door struct {
	Store  *projections.Store
	Writer *commands.Writer
	Issuer *identity.Issuer
	// Router takes the calls, whose hosts end in Domain.
	Router http.Handler
	Domain string
}

// asker is the program behind one request.
type asker struct {
	*Door
	worker   string
	actor    *v1.Actor
	template *v1.Template
}

// Serve answers a request that a worker has from the program of an actor. Its URL is what follows $ROOST_SELF_URL.
func (d *Door) Serve(w http.ResponseWriter, r *http.Request, worker string, ref kinds.Ref, uid string) {
	a := asker{Door: d, worker: worker}
	err := d.Store.Read(func(s views.State) {
		if actor := s.Actor(ref.Tenant, ref.Name); actor.GetMetadata().GetUid() == uid && actor.GetStatus().RunsOn(worker) {
			a.actor, a.template = actor, s.TemplateOf(actor)
		}
	})
	if err == nil && a.actor == nil {
		err = apierr.New(v1.Error_PERMISSION_DENIED, "this program is no longer that of %s", ref)
	}
	if err == nil {
		err = a.serve(w, r)
	}
	if err != nil {
		respond.Failure(codec.JSON, err).ToHTTP(w)
	}
}

// serve has written nothing if it returns an error.
func (a asker) serve(w http.ResponseWriter, r *http.Request) error {
	path := strings.Trim(r.URL.Path, "/")
	action, isAction := actions[path]
	switch {
	case (path == "" || path == "keys") && r.Method != http.MethodGet:
		respond.WrongMethod(w, http.MethodGet)
	case isAction && r.Method != http.MethodPost:
		respond.WrongMethod(w, http.MethodPost)
	case path == "":
		return answer(w, a.describe(a.actor))
	case path == "keys":
		a.Issuer.ServeKeys(w, r)
	case !isAction && !strings.HasPrefix(r.URL.EscapedPath(), ingress.CallPath):
		return apierr.New(v1.Error_NOT_FOUND, "the door has no %s; it has /, /hold, /release, /suspend, /wake, /token, /keys and /call/ACTOR/PATH", apierr.Quote(r.URL.Path))
	case a.actor.GetStatus().GetGolden():
		return apierr.New(v1.Error_FAILED_PRECONDITION, "this start only makes the template's golden snapshot, whose memory all its actors share; ask again from an actor")
	case isAction:
		reply, err := action(a, r)
		if err != nil {
			return err
		}
		return answer(w, reply)
	default:
		return a.call(w, r)
	}
	return nil
}

var actions = map[string]func(asker, *http.Request) (proto.Message, error){
	"hold": func(a asker, r *http.Request) (proto.Message, error) {
		hold := &v1.SelfHold{}
		return a.wish(r, hold, &v1.SelfRequest{Wish: &v1.SelfRequest_Hold{Hold: hold}})
	},
	"release": func(a asker, r *http.Request) (proto.Message, error) {
		release := &v1.SelfRelease{}
		return a.wish(r, release, &v1.SelfRequest{Wish: &v1.SelfRequest_Release{Release: release}})
	},
	"wake": func(a asker, r *http.Request) (proto.Message, error) {
		wake := &v1.WakeTime{}
		return a.wish(r, wake, &v1.SelfRequest{Wish: &v1.SelfRequest_Wake{Wake: wake}})
	},
	"suspend": func(a asker, r *http.Request) (proto.Message, error) {
		return a.wish(r, &v1.SelfSuspend{}, &v1.SelfRequest{Wish: &v1.SelfRequest_Suspend{Suspend: true}})
	},
	"token": func(a asker, r *http.Request) (proto.Message, error) {
		request := &v1.IdentityTokenRequest{}
		if err := read(r, request); err != nil {
			return nil, err
		}
		return a.Issuer.Sign(a.actor.GetMetadata(), a.template.GetMetadata(), request)
	},
}

// wish fills body, which is a part of request, and sends that as the actor's own command.
func (a asker) wish(r *http.Request, body proto.Message, request *v1.SelfRequest) (proto.Message, error) {
	ref := kinds.RefOf(a.actor)
	request.Name, request.Uid, request.Worker = ref.Name, a.actor.GetMetadata().GetUid(), a.worker
	if err := read(r, body); err != nil {
		return nil, err
	}
	if err := a.Writer.Charge(ref.Tenant); err != nil {
		return nil, err
	}
	ctx, sender := trace.With(r.Context(), r.Header.Get(subjects.HeaderTraceparent)), a.Writer.As(commands.Principal("actor:"+ref.Name))
	for began := time.Now(); ; time.Sleep(readyPoll) {
		reply := &v1.ActorReply{}
		err := sender.Call(ctx, ref, subjects.Self, request, reply)
		if !request.GetSuspend() || apierr.Code(err) != v1.Error_UNAVAILABLE || time.Since(began) > readyPatience {
			return a.describe(reply.GetActor()), err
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
	var faults apierr.Faults
	if err := codec.JSON.Decode(body, into, &faults); err != nil {
		return err
	}
	codec.FillFromQuery(into, r.URL.Query(), &faults)
	return faults.Err()
}

func answer(w http.ResponseWriter, reply proto.Message) error {
	body, err := codec.MarshalJSON(reply)
	if err == nil {
		w.Header().Set("Cache-Control", "no-store")
		respond.Reply{Format: codec.JSON, Body: body}.ToHTTP(w)
	}
	return err
}

func (a asker) describe(actor *v1.Actor) *v1.Self {
	metadata, status := actor.GetMetadata(), actor.GetStatus()
	return &v1.Self{
		Tenant: metadata.GetTenant(), Name: metadata.GetName(), Uid: metadata.GetUid(), Labels: metadata.GetLabels(), Annotations: metadata.GetAnnotations(),
		Template: a.template.GetMetadata().GetTenant() + "/" + a.template.GetMetadata().GetName(), Calls: a.template.GetSpec().GetCalls(), Worker: a.worker, Golden: status.GetGolden(),
		Holds: status.GetHolds(), WakeTime: status.GetWakeTime(), ExpireTime: status.GetExpireTime(), SaveTime: status.GetSaveTime(),
	}
}

// call hands a request to the router, as one that may reach its actor.
func (a asker) call(w http.ResponseWriter, r *http.Request) error {
	from := kinds.RefOf(a.actor)
	name, rest, _ := strings.Cut(strings.TrimPrefix(r.URL.EscapedPath(), ingress.CallPath), "/")
	if names.Check(name) != nil {
		return apierr.New(v1.Error_NOT_FOUND, "%s is not an actor's name; a call goes to /call/ACTOR/PATH", apierr.Quote(name))
	}
	if !a.template.GetSpec().MayCall(name) {
		return apierr.New(v1.Error_PERMISSION_DENIED, "%s does not list %q in spec.calls", kinds.RefOf(a.template), name)
	}
	target, err := url.ParseRequestURI("/" + rest)
	if err != nil {
		return apierr.New(v1.Error_INVALID_ARGUMENT, "the path cannot be read: %v", err)
	}
	target.RawQuery = r.URL.RawQuery
	out := r.Clone(asActor(r.Context(), from))
	out.URL, out.Host, out.RemoteAddr = target, name+"."+from.Tenant+"."+a.Domain, ""
	out.Header.Set(subjects.HeaderActor, from.Tenant+"/"+name)
	a.Router.ServeHTTP(w, out)
	return nil
}

func asActor(ctx context.Context, actor kinds.Ref) context.Context {
	return ingress.WithCaller(access.With(ctx, access.Admin()), actor.Tenant+"/"+actor.Name)
}
