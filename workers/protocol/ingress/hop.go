package ingress

import (
	"context"
	"errors"
	"io"
	"log"
	"net/http"
	"net/http/httptrace"
	"net/http/httputil"
	"net/url"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"github.com/roost/roost/commands/api/respond"
	"github.com/roost/roost/proto/apierr"
	"github.com/roost/roost/proto/codec"
	v1 "github.com/roost/roost/proto/roost/v1"
)

// flushInterval bounds how long part of a response of known length is held back.
// Other responses are passed on as they come.
const flushInterval = 20 * time.Millisecond

// Hop passes requests on to a worker or to a program.
type Hop struct {
	// Name says who is at Address, for an error.
	Name, Address string
	Transport     http.RoundTripper
	// Cut ends the requests that are under way.
	Cut context.Context
	// Prepare changes the outgoing request, which has no Roost-* header.
	Prepare func(*httputil.ProxyRequest)
	// Refused reports whether an answer says that the request was not taken.
	Refused func(*http.Response) bool
	// WillChange is asked, if no connection could be made, whether another try may do better.
	WillChange func() bool
}

var errRefused = errors.New("refused")

type sentKey struct{}

// RefuseReplay must be the Proxy function of a hop's transport, which calls that before each try.
// Without it the transport would send a GET again on every kept connection that closes without an answer.
func RefuseReplay(r *http.Request) (*url.URL, error) {
	if sent, ok := r.Context().Value(sentKey{}).(*atomic.Bool); ok && sent.Load() {
		return nil, errors.New("the connection closed without an answer")
	}
	return nil, nil
}

// Pass proxies a request. It returns false if it has left it untouched and unanswered, so that it can be tried again.
func (h Hop) Pass(w http.ResponseWriter, r *http.Request) (passed bool) {
	ctx, cancel := context.WithCancel(r.Context())
	defer cancel()
	defer context.AfterFunc(h.Cut, cancel)()
	connected := false
	var sent atomic.Bool
	ctx = context.WithValue(ctx, sentKey{}, &sent)
	out := r.WithContext(httptrace.WithClientTrace(ctx, &httptrace.ClientTrace{
		WroteHeaders: func() { sent.Store(true) },
		GotConn: func(httptrace.GotConnInfo) {
			// Ask the caller for its body here, since an answer that came first would keep it from being sent at all.
			if !connected && r.ContentLength != 0 && strings.EqualFold(r.Header.Get("Expect"), "100-continue") {
				w.WriteHeader(http.StatusContinue)
			}
			connected = true
		},
	}))
	body := &upload{from: r.Body}
	if r.ContentLength != 0 {
		out.Body = body
		body.open.Store(true)
		// A program may answer while the request is still streaming in.
		controller := http.NewResponseController(w)
		_ = controller.EnableFullDuplex() // HTTP/2 needs no asking
		// A cancelled request does not return while the transport waits for its body.
		defer context.AfterFunc(h.Cut, func() {
			if body.open.Load() {
				_ = controller.SetReadDeadline(time.Now()) // the connection may be closed
			}
		})()
	}
	passed = true
	proxy := httputil.ReverseProxy{
		Transport: h.Transport, FlushInterval: flushInterval, BufferPool: &buffers, ErrorLog: silent, Rewrite: h.rewrite,
		ModifyResponse: func(response *http.Response) error {
			if h.Refused(response) {
				return errRefused
			}
			confineCookies(response.Header)
			// Hide CloseWrite from the proxy, so that a caller that leaves ends the connection whatever the program does.
			if upgraded, ok := response.Body.(io.ReadWriteCloser); ok && response.StatusCode == http.StatusSwitchingProtocols {
				response.Body = struct{ io.ReadWriteCloser }{upgraded}
			}
			body.closeConnectionIfOpen(w)
			return nil
		},
		ErrorHandler: func(w http.ResponseWriter, _ *http.Request, err error) {
			if stall := stallOf(r.Body); stall != nil {
				body.closeConnectionIfOpen(w)
				respond.Failure(codec.JSON, stall).ToHTTPAs(w, http.StatusRequestTimeout)
				return
			}
			untouched := errors.Is(err, errRefused) && !body.touched.Load() || !connected && h.WillChange()
			passed = !untouched
			if passed {
				body.closeConnectionIfOpen(w)
				respond.Failure(codec.JSON, apierr.New(v1.Error_UNAVAILABLE, "%s did not answer", h.Name)).ToHTTPAs(w, http.StatusBadGateway)
			}
		},
	}
	proxy.ServeHTTP(interim{w}, out)
	confineCookies(w.Header()) // which has the trailers by now
	return passed
}

func (h Hop) rewrite(r *httputil.ProxyRequest) {
	// The query as it came: the proxy drops parameters that Go would not parse.
	r.Out.URL.Scheme, r.Out.URL.Host, r.Out.URL.RawQuery = "http", h.Address, r.In.URL.RawQuery
	r.Out.Header.Del("Expect")
	for name := range r.Out.Header {
		if strings.HasPrefix(name, "Roost-") {
			delete(r.Out.Header, name)
		}
	}
	h.Prepare(r)
}

// interim handles the 1xx answers, which the proxy passes on without ModifyResponse. It keeps
// the next hop's 100 Continue from a caller that did not ask for one.
type interim struct{ http.ResponseWriter }

func (w interim) WriteHeader(status int) {
	if status < http.StatusOK {
		confineCookies(w.Header())
	}
	if status != http.StatusContinue {
		w.ResponseWriter.WriteHeader(status)
	}
}

func (w interim) Unwrap() http.ResponseWriter { return w.ResponseWriter }

// upload is a request's body on its way to a program.
type upload struct {
	from io.Reader
	// open holds until the body has been read to its end, and touched from its first read.
	open, touched atomic.Bool
}

func (u *upload) Read(buffer []byte) (int, error) {
	u.touched.Store(true)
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
