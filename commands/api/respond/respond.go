// Package respond sends replies over NATS and HTTP, the same way for every endpoint.
package respond

import (
	"errors"
	"net/http"
	"strconv"
	"strings"

	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/micro"

	"github.com/roost/roost/proto/apierr"
	"github.com/roost/roost/proto/codec"
	v1 "github.com/roost/roost/proto/roost/v1"
	"github.com/roost/roost/proto/subjects"
)

// Reply is an encoded answer.
type Reply struct {
	Format codec.Format
	Body   []byte
	// Code is unspecified unless the body holds an error.
	Code v1.Error_Code
}

// Failure is the reply that holds only err.
func Failure(format codec.Format, err error) Reply {
	failure := apierr.From(err)
	return Reply{Format: format, Body: format.EncodeError(failure), Code: failure.GetCode()}
}

// Header reads a NATS header in any case, as HTTP does.
func Header(message *nats.Msg, name string) string {
	for key, values := range message.Header {
		if len(values) > 0 && strings.EqualFold(key, name) {
			return values[0]
		}
	}
	return ""
}

// FormatOf is the format of a NATS request, and so of its reply.
func FormatOf(request *nats.Msg) codec.Format {
	return codec.FormatOf(Header(request, subjects.HeaderContentType))
}

// ToNATS publishes the reply, if the request named a subject for it. A caller
// that has gone is no error.
func (r Reply) ToNATS(conn *nats.Conn, subject string) {
	// A caller could otherwise aim the server's reply at the change stream, or at the subjects of commands and queries.
	for _, own := range []string{subjects.ChangeRoot, subjects.CommandRoot, subjects.QueryRoot} {
		if subject == "" || strings.HasPrefix(subject, own) {
			return
		}
	}
	message := nats.Msg{Subject: subject, Data: r.Body}
	if r.Code != v1.Error_CODE_UNSPECIFIED {
		message.Header = nats.Header{
			subjects.HeaderError: {r.Code.String()}, subjects.HeaderContentType: {string(r.Format)},
			// Clients of NATS services know an error by these two. The body has the message.
			micro.ErrorHeader: {r.Code.String()}, micro.ErrorCodeHeader: {strconv.Itoa(apierr.HTTPStatus(r.Code))},
		}
	} else if r.Format == codec.Protobuf {
		message.Header = protobufHeader
	}
	if err := conn.PublishMsg(&message); errors.Is(err, nats.ErrMaxPayload) {
		tooLarge := apierr.New(v1.Error_RESOURCE_EXHAUSTED, "the reply is too large for NATS; use a smaller pageSize, or HTTP")
		Failure(r.Format, tooLarge).ToNATS(conn, subject)
	}
}

var protobufHeader = nats.Header{subjects.HeaderContentType: {string(codec.Protobuf)}}

// ToHTTP writes the reply with the status of its code.
func (r Reply) ToHTTP(w http.ResponseWriter) {
	r.ToHTTPAs(w, apierr.HTTPStatus(r.Code))
}

// ToHTTPAs writes the reply with a status of the caller's choice.
func (r Reply) ToHTTPAs(w http.ResponseWriter, status int) {
	body := r.Body
	if r.Format == codec.JSON {
		body = append(body, '\n')
	}
	header := w.Header()
	header.Set(subjects.HeaderContentType, string(r.Format))
	header.Set("Content-Length", strconv.Itoa(len(body)))
	header.Set("X-Content-Type-Options", "nosniff")
	if r.Code != v1.Error_CODE_UNSPECIFIED {
		header.Set(subjects.HeaderError, r.Code.String())
	}
	w.WriteHeader(status)
	_, _ = w.Write(body) // the caller has gone
}

// WrongMethod refuses a request to a route that takes only another method.
func WrongMethod(w http.ResponseWriter, allowed string) {
	w.Header().Set("Allow", allowed)
	Failure(codec.JSON, apierr.New(v1.Error_INVALID_ARGUMENT, "this route takes only %s", allowed)).ToHTTPAs(w, http.StatusMethodNotAllowed)
}
