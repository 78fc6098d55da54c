package client

import (
	"context"
	"net/http"

	"github.com/roost/roost/proto/codec"
	v1 "github.com/roost/roost/proto/roost/v1"
)

// Status says how the servers and workers stand, as the server that answers sees it. It works without a writer.
func (c *Client) Status(ctx context.Context) (*v1.Status, error) {
	if c.http == nil {
		return nil, errNeedsHTTP
	}
	ctx, cancel := context.WithTimeout(ctx, c.timeout)
	defer cancel()
	answer, err := c.http.live(ctx).fetch(ctx, http.MethodGet, "/v1/status", nil, nil)
	if err != nil {
		return nil, err
	}
	status := &v1.Status{}
	return status, codec.UnmarshalReply(answer.body, status)
}
