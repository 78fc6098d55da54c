package image

import (
	"context"
	"errors"
	"fmt"
	"net/http"

	"github.com/google/go-containerregistry/pkg/v1/remote/transport"

	v1 "github.com/roost/roost/proto/roost/v1"
)

var (
	// ErrUnavailable marks a failure that may be transient.
	ErrUnavailable = errors.New("the registry is not available")
	// ErrDamaged marks an image whose bytes are not those that were pinned.
	ErrDamaged = errors.New("does not match its digest")
)

// transientError is a failure of a connection that a retry may fix. Its summary is safe to show to a tenant.
type transientError struct {
	summary string
	cause   error
}

func (e *transientError) Error() string { return e.summary + ": " + e.cause.Error() }

// refusedError is a failure that no retry fixes. Its summary is safe to show to a tenant.
type refusedError struct {
	summary string
	cause   error
}

func (e *refusedError) Error() string {
	if e.cause == nil {
		return e.summary
	}
	return e.summary + ": " + e.cause.Error()
}

// registryError wraps an error of the registry's client, which may quote a reply.
type registryError struct{ cause error }

func (e *registryError) Error() string { return e.cause.Error() }
func (e *registryError) Unwrap() error { return e.cause }

func fromRegistry(err error) error {
	if err == nil {
		return nil
	}
	return &registryError{err}
}

// describe words an error for the caller. It never quotes the body of a registry's refusal.
// For a restricted pull it quotes no other cause from outside either.
func describe(reference string, pull *v1.ImagePull, err error) error {
	response, _ := errors.AsType[*transport.Error](err)
	refused, _ := errors.AsType[*refusedError](err)
	transient, _ := errors.AsType[*transientError](err)
	_, tooLarge := errors.AsType[*http.MaxBytesError](err)
	_, foreign := errors.AsType[*registryError](err)
	shown := func(summary string, whole error) string {
		if pull.GetRestricted() {
			return summary
		}
		return whole.Error()
	}
	switch {
	case response != nil:
		err = describeResponse(response, pull)
	case refused != nil:
		err = errors.New(shown(refused.summary, refused))
	case transient != nil:
		err = fmt.Errorf("%w: %s", ErrUnavailable, shown(transient.summary, transient))
	case errors.Is(err, context.DeadlineExceeded):
		err = fmt.Errorf("%w: %w", ErrUnavailable, context.DeadlineExceeded)
	case tooLarge:
		err = fmt.Errorf("its manifest is larger than %d MiB", maxDocumentBytes>>20)
	case foreign:
		err = errors.New(shown("the registry's reply is not a valid image for "+platform.String(), err))
	}
	return fmt.Errorf("image %s: %w", reference, err)
}

func describeResponse(response *transport.Error, pull *v1.ImagePull) error {
	status := fmt.Sprint("HTTP ", response.StatusCode)
	switch code := response.StatusCode; {
	case code == http.StatusUnauthorized || code == http.StatusForbidden:
		return fmt.Errorf("the registry refuses access (%s); check its name, and %s", status, credentialsAdvice(pull))
	case code == http.StatusNotFound:
		return fmt.Errorf("the registry has no such image (%s); check its name and tag", status)
	case code == http.StatusRequestTimeout, code == http.StatusTooManyRequests, code >= http.StatusInternalServerError, response.Temporary():
		return fmt.Errorf("%w: %s", ErrUnavailable, status)
	}
	return fmt.Errorf("the registry refuses the request (%s)", status)
}

func credentialsAdvice(pull *v1.ImagePull) string {
	switch {
	case pull.GetSecret() != "":
		return fmt.Sprintf("the credentials in secret %q", pull.GetSecret())
	case pull.GetRestricted():
		return "name a secret with credentials in sandbox.pullSecret (--pull-secret)"
	}
	return "the credentials in --registry-auth"
}
