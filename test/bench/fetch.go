package main

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
)

// open returns the body of a GET that succeeds.
func open(ctx context.Context, url, token string) (io.ReadCloser, error) {
	request, err := http.NewRequestWithContext(ctx, http.MethodGet, url, http.NoBody)
	if err != nil {
		return nil, err
	}
	request.Header.Set("Authorization", "Bearer "+token)
	reply, err := http.DefaultClient.Do(request)
	if err != nil {
		return nil, err
	}
	if reply.StatusCode != http.StatusOK {
		text, err := io.ReadAll(reply.Body)
		return nil, errors.Join(fmt.Errorf("%s was answered with %s: %s", url, reply.Status, text), err, reply.Body.Close())
	}
	return reply.Body, nil
}

func fetch(ctx context.Context, url, token string) ([]byte, error) {
	body, err := open(ctx, url, token)
	if err != nil {
		return nil, err
	}
	text, err := io.ReadAll(body)
	return text, errors.Join(err, body.Close())
}
