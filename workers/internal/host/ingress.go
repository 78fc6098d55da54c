package host

import (
	"errors"
	"io"
	"log"
	"net/http"
	"net/http/httptrace"
	"net/http/httputil"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"go.uber.org/zap"

	"github.com/roost/roost/proto/apierr"
	"github.com/roost/roost/proto/codec"
	"github.com/roost/roost/proto/respond"
	v1 "github.com/roost/roost/proto/roost/v1"
)

const (
	// flushInterval bounds how long part of a response of known length is held back.
	// Other responses are passed on as they come.
	flushInterval = 20 * time.Millisecond
	// exitPatience is how long a program that refuses a connection gets to turn out dead.
	exitPatience = 250 * time.Millisecond
)

// Forward is the worker's ingress. It proxies a request to the given attempt of an
// actor. If it returns false, nothing was read, sent or answered, and the actor is
// about to change state: the request can be tried again.
func (a *Agent) Forward(w http.ResponseWriter, r *http.Request, uid string, attempt uint64) bool {
	var p *program
	a.mu.RLock()
	if t := a.tenders[uid]; t != nil {
		p = t.serving
	}
	a.mu.RUnlock()
	if p == nil || p.attempt != attempt || !p.gate.enter() {
		return false
	}
	defer p.gate.leave()

	var connected atomic.Bool
	out := r.WithContext(httptrace.WithClientTrace(r.Context(), &httptrace.ClientTrace{
		GotConn: func(httptrace.GotConnInfo) { connected.Store(true) },
	}))
	body := &upload{from: r.Body}
	if r.ContentLength != 0 {
		out.Body = body
		body.open.Store(true)
		// A program may answer while the request is still streaming in.
		_ = http.NewResponseController(w).EnableFullDuplex() // HTTP/2 needs no asking
	}
	forwarded := true
	proxy := httputil.ReverseProxy{
		Transport: p.transport, FlushInterval: flushInterval, BufferPool: &buffers, ErrorLog: silent, Rewrite: p.rewrite,
		ModifyResponse: func(*http.Response) error {
			body.closeConnectionIfOpen(w)
			return nil
		},
		ErrorHandler: func(w http.ResponseWriter, _ *http.Request, err error) {
			if forwarded = connected.Load() || !p.exitsSoon(); forwarded {
				a.config.Logger.Debug("a program did not answer", zap.String("uid", uid), zap.Error(err))
				body.closeConnectionIfOpen(w)
				respond.Failure(codec.JSON, apierr.New(v1.Error_UNAVAILABLE, "the actor's program did not answer")).ToHTTPAs(w, http.StatusBadGateway)
			}
		},
	}
	proxy.ServeHTTP(w, out)
	return forwarded
}

// upload is a request's body on its way to a program.
type upload struct {
	from io.Reader
	open atomic.Bool
}

func (u *upload) Read(buffer []byte) (int, error) {
	n, err := u.from.Read(buffer)
	if errors.Is(err, io.EOF) {
		u.open.Store(false)
	}
	return n, err
}

// Close leaves the body to the server, since another try may need it.
func (u *upload) Close() error { return nil }

// closeConnectionIfOpen is for a reply that overtakes the upload. The proxy may go
// on reading after the handler has returned, so no further request can follow.
func (u *upload) closeConnectionIfOpen(w http.ResponseWriter) {
	if u.open.Load() {
		w.Header().Set("Connection", "close")
	}
}

func (p *program) rewrite(r *httputil.ProxyRequest) {
	// The query as it came: the proxy drops parameters that Go would not parse.
	r.Out.URL.Scheme, r.Out.URL.Host, r.Out.URL.RawQuery = "http", p.address, r.In.URL.RawQuery
	r.SetXForwarded()
	for name := range r.Out.Header {
		if strings.HasPrefix(name, "Roost-") {
			delete(r.Out.Header, name)
		}
	}
}

func (p *program) exitsSoon() bool {
	select {
	case <-p.run.Exited():
		return true
	case <-time.After(exitPatience):
		return false
	}
}

// silent drops the proxy's notes on callers that hung up.
var silent = log.New(io.Discard, "", 0)

const bufferSize = 32 << 10

type bufferPool struct{ pool sync.Pool }

var buffers bufferPool

func (b *bufferPool) Get() []byte {
	if buffer, ok := b.pool.Get().(*[bufferSize]byte); ok {
		return buffer[:]
	}
	return make([]byte, bufferSize)
}

func (b *bufferPool) Put(buffer []byte) { b.pool.Put((*[bufferSize]byte)(buffer)) }
