package ingress

import (
	"errors"
	"io"
	"net/http"
	"os"
	"sync"
	"time"

	"github.com/roost/roost/proto/apierr"
	v1 "github.com/roost/roost/proto/roost/v1"
)

// linger is how long the rest of a body is taken once the answer has overtaken it, so that no reset destroys the answer.
const linger = time.Second

// LimitStall ends a request whose body is awaited while nothing has moved either way for so long.
// A Hop answers it with 408, unless the program's answer has begun. The handler calls done before it returns.
func LimitStall(w http.ResponseWriter, r *http.Request, limit time.Duration) (_ http.ResponseWriter, _ *http.Request, done func()) {
	if r.ContentLength == 0 {
		return w, r, func() {}
	}
	body := &timedBody{ReadCloser: r.Body, controller: http.NewResponseController(w), limit: limit}
	body.extend()
	timed := r.WithContext(r.Context())
	timed.Body = body
	return timedAnswer{w, body}, timed, body.finish
}

// timedBody keeps the connection's read deadline ahead of the last progress.
type timedBody struct {
	io.ReadCloser
	controller *http.ResponseController
	limit      time.Duration

	// reading is held during a Read. It guards begun and finished.
	reading         sync.Mutex
	begun, finished bool

	mu              sync.Mutex
	deadline        time.Time
	ended, timedOut bool
}

func (b *timedBody) Read(buffer []byte) (int, error) {
	b.reading.Lock()
	defer b.reading.Unlock()
	if b.finished {
		return 0, http.ErrBodyReadAfterClose
	}
	b.begun = true
	b.extend()
	n, err := b.ReadCloser.Read(buffer)
	b.mu.Lock()
	defer b.mu.Unlock()
	switch {
	case b.ended:
	case errors.Is(err, io.EOF):
		// From here on the server reads only to notice a hang-up, and would take a timeout for one.
		b.ended = true
		_ = b.controller.SetReadDeadline(time.Time{})
	case errors.Is(err, os.ErrDeadlineExceeded) && !time.Now().Before(b.deadline):
		b.ended, b.timedOut = true, true
	}
	return n, err
}

func (b *timedBody) extend() {
	b.mu.Lock()
	defer b.mu.Unlock()
	if !b.ended {
		b.deadline = time.Now().Add(b.limit)
		_ = b.controller.SetReadDeadline(b.deadline) // a closed connection fails the read too
	}
}

// finish ends a Read that still waits. The server would do that too,
// but would then wait for the rest of the body without a deadline.
func (b *timedBody) finish() {
	b.mu.Lock()
	open := !b.ended
	b.ended = true
	b.mu.Unlock()
	if !open {
		return
	}
	if err := b.controller.SetReadDeadline(time.Now()); err != nil {
		return // the connection is closed
	}
	b.reading.Lock()
	defer b.reading.Unlock()
	b.finished = true
	timeout := b.limit
	if b.begun {
		timeout = linger
	}
	_ = b.controller.SetReadDeadline(time.Now().Add(timeout)) // it may have closed meanwhile
}

// stallOf returns the refusal for a body that has stalled, or nil.
func stallOf(body io.Reader) error {
	b, timed := body.(*timedBody)
	if !timed {
		return nil
	}
	b.mu.Lock()
	defer b.mu.Unlock()
	if !b.timedOut {
		return nil
	}
	return apierr.New(v1.Error_DEADLINE_EXCEEDED,
		"no more of the request's body came for %s, which is the limit; the admin can raise --router-stall-timeout", b.limit)
}

// timedAnswer counts each piece of the answer as progress, so that a stream in both directions may be quiet in one.
type timedAnswer struct {
	http.ResponseWriter
	body *timedBody
}

func (w timedAnswer) Write(piece []byte) (int, error) {
	w.body.extend()
	return w.ResponseWriter.Write(piece)
}

func (w timedAnswer) Unwrap() http.ResponseWriter { return w.ResponseWriter }
