package ingress

import (
	"bufio"
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"time"

	"google.golang.org/protobuf/encoding/protodelim"

	v1 "github.com/roost/roost/proto/roost/v1"
)

// ReaderPatience is how long a caller may accept nothing. It is long, since that may be a person with a pager.
const ReaderPatience = time.Hour

// Flushing returns a writer that sends each piece at once.
func Flushing(w http.ResponseWriter) io.Writer { return flusher{w, http.NewResponseController(w)} }

type flusher struct {
	w          http.ResponseWriter
	controller *http.ResponseController
}

func (f flusher) Write(piece []byte) (int, error) {
	_ = f.controller.SetWriteDeadline(time.Now().Add(ReaderPatience)) // a closed connection says so below
	defer func() { _ = f.controller.SetWriteDeadline(time.Time{}) }()
	n, err := f.w.Write(piece)
	if err == nil {
		err = f.controller.Flush()
	}
	return n, err
}

// ServeInside implements Ingress.
func (c *Client) ServeInside(w http.ResponseWriter, r *http.Request, call *v1.InsideCall) error {
	return taken(c.pass(w, r, &v1.IngressCall{Call: &v1.IngressCall_Inside{Inside: call}}))
}

// ReadActorLog implements Ingress.
func (c *Client) ReadActorLog(ctx context.Context, call *v1.ActorLogCall, each func(*v1.LogPiece) error) error {
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	defer context.AfterFunc(c.open, cancel)()
	response, err := c.send(ctx, &v1.IngressCall{Call: &v1.IngressCall_ActorLog{ActorLog: call}})
	if err != nil {
		return err
	}
	defer func() { _ = response.Body.Close() }()
	if response.StatusCode != http.StatusOK {
		return fmt.Errorf("%s answered %s", c.address, response.Status)
	}
	for pieces := bufio.NewReader(response.Body); err == nil; {
		piece := &v1.LogPiece{}
		if err = protodelim.UnmarshalFrom(pieces, piece); errors.Is(err, io.EOF) {
			return nil
		} else if err == nil {
			err = each(piece)
		}
	}
	return err
}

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
