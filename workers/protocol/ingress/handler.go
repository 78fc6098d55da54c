package ingress

import (
	"bufio"
	"crypto/subtle"
	"encoding/base64"
	"errors"
	"net/http"

	"google.golang.org/protobuf/encoding/protodelim"
	"google.golang.org/protobuf/proto"

	"github.com/roost/roost/commands/api/respond"
	"github.com/roost/roost/proto/apierr"
	"github.com/roost/roost/proto/codec"
	v1 "github.com/roost/roost/proto/roost/v1"
)

// A call is in a header, since a routed request needs its path and body for itself.
const (
	headerKey  = "Roost-Ingress-Key"
	headerCall = "Roost-Ingress-Call"
	// HeaderRefused marks the answer to a call that was not taken. No program's answer may have it.
	HeaderRefused = "Roost-Ingress-Refused"
)

// Handler serves an ingress to those who have the key, and leaves requests without a call to rest.
func Handler(in Ingress, key string, rest http.Handler) http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if r.Header.Get(headerCall) == "" {
			rest.ServeHTTP(w, r)
			return
		}
		call, err := readCall(r.Header, key)
		if err == nil {
			err = serve(in, w, r, call)
		}
		if errors.Is(err, ErrNotNow) {
			w.Header().Set(HeaderRefused, "true")
			if r.ContentLength != 0 {
				w.Header().Set("Connection", "close") // or the caller would send its body after all
			}
		}
		if err != nil {
			respond.Failure(codec.JSON, err).ToHTTP(w)
		}
	})
}

// readCall returns ErrNotNow for a wrong key, which is most likely that of an earlier process at this address.
func readCall(header http.Header, key string) (*v1.IngressCall, error) {
	if subtle.ConstantTimeCompare([]byte(header.Get(headerKey)), []byte(key)) != 1 {
		return nil, ErrNotNow
	}
	call := &v1.IngressCall{}
	wire, err := base64.StdEncoding.DecodeString(header.Get(headerCall))
	if err != nil || proto.Unmarshal(wire, call) != nil {
		return nil, ErrNotNow
	}
	return call, nil
}

func serve(in Ingress, w http.ResponseWriter, r *http.Request, call *v1.IngressCall) error {
	switch c := call.GetCall().(type) {
	case *v1.IngressCall_Forward:
		r = r.WithContext(WithCaller(r.Context(), c.Forward.GetCaller()))
		r.RemoteAddr = c.Forward.GetRemoteAddress()
		if !in.Forward(w, r, c.Forward.GetUid(), c.Forward.GetAttempt()) {
			return ErrNotNow
		}
		return nil
	case *v1.IngressCall_Logs:
		return in.ServeLogs(w, r, call.GetTarget(), c.Logs)
	case *v1.IngressCall_Attach:
		return in.ServeTerminal(w, r, call.GetTarget(), c.Attach)
	case *v1.IngressCall_Inside:
		return in.ServeInside(w, r, c.Inside)
	case *v1.IngressCall_ActorLog:
		return serveActorLog(in, w, r, c.ActorLog)
	case *v1.IngressCall_Evict:
		return in.Evict(r.Context(), c.Evict.GetUid(), c.Evict.GetAttempt())
	case *v1.IngressCall_Preempt:
		return in.Preempt(r.Context(), c.Preempt.GetUid(), c.Preempt.GetAttempt())
	case *v1.IngressCall_ListIdle:
		idle, err := in.IdleActors(r.Context())
		if err != nil {
			return err
		}
		wire, err := proto.Marshal(idle)
		if err == nil {
			respond.Reply{Format: codec.Protobuf, Body: wire}.ToHTTP(w)
		}
		return err
	default:
		return apierr.New(v1.Error_UNIMPLEMENTED, "this worker does not know the call")
	}
}

// serveActorLog streams the pieces, each after its length.
func serveActorLog(in Ingress, w http.ResponseWriter, r *http.Request, call *v1.ActorLogCall) error {
	out, begun := bufio.NewWriter(Flushing(w)), false
	err := in.ReadActorLog(r.Context(), call, func(piece *v1.LogPiece) error {
		begun = true
		_, err := protodelim.MarshalTo(out, piece)
		return errors.Join(err, out.Flush())
	})
	if err != nil && begun {
		panic(http.ErrAbortHandler) // so that the server does not take a part for the whole
	}
	return err
}
