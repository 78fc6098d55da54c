package inside

import (
	"io"
	"net/http"

	"google.golang.org/protobuf/proto"

	"github.com/roost/roost/commands/api/respond"
	"github.com/roost/roost/proto/apierr"
	"github.com/roost/roost/proto/codec"
	v1 "github.com/roost/roost/proto/roost/v1"
	"github.com/roost/roost/workers/protocol/ingress"
)

// execBuffered runs a command with the request's body as its input, and replies with the end of its output.
// It reads the whole body first, since net/http notices a caller's hanging up only after that.
func (a Actor) execBuffered(w http.ResponseWriter, r *http.Request, request *v1.ExecRequest) error {
	done := a.setDeadlines(w)
	input, err := io.ReadAll(io.LimitReader(r.Body, ingress.MaxBufferedBytes+1))
	done()
	switch {
	case err != nil:
		return apierr.New(v1.Error_INVALID_ARGUMENT, "the body cannot be read: %v", err)
	case len(input) > ingress.MaxBufferedBytes:
		return ingress.ErrTooMuchInput
	}
	request.Stdin = len(input) > 0
	c, err := newCommand(request)
	if err != nil {
		return err
	}
	defer c.close()
	if c.input != nil {
		go func() {
			_, _ = c.input.Write(input) // the command need not read it
			c.endInput()
		}()
	}
	stdout, stderr := tail{limit: ingress.MaxBufferedBytes}, tail{limit: ingress.MaxBufferedBytes}
	code, err := a.run(r.Context(), c, &stdout, &stderr)
	if err != nil {
		return err
	}
	defer a.setDeadlines(w)()
	result := &v1.ExecResult{ExitCode: code}
	result.Stdout, result.StdoutBytes, result.StdoutDropped = stdout.output()
	result.Stderr, result.StderrBytes, result.StderrDropped = stderr.output()
	result.Truncated = result.GetStdoutDropped() > 0 || result.GetStderrDropped() > 0
	return reply(w, r, result)
}

func reply(w http.ResponseWriter, r *http.Request, result proto.Message) error {
	format := codec.FormatOf(r.Header.Get("Accept"))
	body, err := codec.Marshal(result)
	if err == nil {
		body, err = format.Encode(result.ProtoReflect().Descriptor(), body)
	}
	if err == nil {
		respond.Reply{Format: format, Body: body}.ToHTTP(w)
	}
	return err
}
