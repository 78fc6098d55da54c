// Package apierr builds and classifies the API's errors, which are *roostv1.Error.
package apierr

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"strings"

	"google.golang.org/protobuf/proto"

	v1 "github.com/roost/roost/proto/roost/v1"
)

// New returns an error with a code.
func New(code v1.Error_Code, format string, args ...any) error {
	return &v1.Error{Code: code, Message: fmt.Sprintf(format, args...)}
}

// Because returns err with a reason, and with what was found in place of what the caller expected.
func Because(reason v1.Error_Reason, found string, err error) error {
	return &v1.Error{Code: Code(err), Message: From(err).GetMessage(), Reason: reason, Found: found}
}

// Clean returns a copy that can be marshalled: a system's message may not be UTF-8.
func Clean(failure *v1.Error) *v1.Error {
	clean := proto.CloneOf(failure)
	if clean != nil {
		clean.Message = strings.ToValidUTF8(clean.GetMessage(), "?")
	}
	return clean
}

// From returns err as callers see it: nil for nil, and INTERNAL if it has no code.
func From(err error) *v1.Error {
	if err == nil {
		return nil
	}
	if coded, ok := errors.AsType[*v1.Error](err); ok {
		return coded
	}
	code := v1.Error_INTERNAL
	switch {
	case errors.Is(err, context.Canceled):
		code = v1.Error_CANCELLED
	case errors.Is(err, context.DeadlineExceeded):
		code = v1.Error_DEADLINE_EXCEEDED
	}
	return &v1.Error{Code: code, Message: err.Error()}
}

// Precondition refuses a request that is sound in itself, for the state that things are in.
func Precondition(format string, args ...any) error {
	return New(v1.Error_FAILED_PRECONDITION, format, args...)
}

// Code returns the code of err, which is CODE_UNSPECIFIED for nil.
func Code(err error) v1.Error_Code {
	return From(err).GetCode()
}

const statusClientClosedRequest = 499

var httpStatuses = map[v1.Error_Code]int{
	v1.Error_CODE_UNSPECIFIED:    http.StatusOK,
	v1.Error_CANCELLED:           statusClientClosedRequest,
	v1.Error_INVALID_ARGUMENT:    http.StatusBadRequest,
	v1.Error_DEADLINE_EXCEEDED:   http.StatusGatewayTimeout,
	v1.Error_NOT_FOUND:           http.StatusNotFound,
	v1.Error_ALREADY_EXISTS:      http.StatusConflict,
	v1.Error_PERMISSION_DENIED:   http.StatusForbidden,
	v1.Error_RESOURCE_EXHAUSTED:  http.StatusTooManyRequests,
	v1.Error_FAILED_PRECONDITION: http.StatusBadRequest,
	v1.Error_ABORTED:             http.StatusConflict,
	v1.Error_OUT_OF_RANGE:        http.StatusBadRequest,
	v1.Error_UNIMPLEMENTED:       http.StatusNotImplemented,
	v1.Error_UNAVAILABLE:         http.StatusServiceUnavailable,
	v1.Error_UNAUTHENTICATED:     http.StatusUnauthorized,
}

// HTTPStatus maps a code to its status, as gRPC gateways do.
func HTTPStatus(code v1.Error_Code) int {
	if status, ok := httpStatuses[code]; ok {
		return status
	}
	return http.StatusInternalServerError
}

// About names the field of a request that led to a refusal, and keeps its code and message. It returns nil for nil.
func About(path string, err error) error {
	if err == nil {
		return nil
	}
	refusal := From(err)
	return &v1.Error{Code: refusal.GetCode(), Message: refusal.GetMessage(), Fields: []*v1.FieldFault{{Path: path, Message: refusal.GetMessage()}}}
}
