package ingress

import (
	"io"
	"net/http"
	"time"
)

// ReaderTimeout is how long a caller may accept nothing. It is long, since that may be a person with a pager.
const ReaderTimeout = time.Hour

// Flushing returns a writer that sends each piece at once.
func Flushing(w http.ResponseWriter) io.Writer { return flusher{w, http.NewResponseController(w)} }

type flusher struct {
	w          http.ResponseWriter
	controller *http.ResponseController
}

func (f flusher) Write(piece []byte) (int, error) {
	_ = f.controller.SetWriteDeadline(time.Now().Add(ReaderTimeout)) // a closed connection says so below
	defer func() { _ = f.controller.SetWriteDeadline(time.Time{}) }()
	n, err := f.w.Write(piece)
	if err == nil {
		err = f.controller.Flush()
	}
	return n, err
}
