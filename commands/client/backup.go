package client

import (
	"context"
	"io"
	"net/http"

	"github.com/roost/roost/proto/apierr"
	v1 "github.com/roost/roost/proto/roost/v1"
)

// Backup streams a backup of the server, which holds the keys to all secrets. Only ctx bounds it.
func (c *Client) Backup(ctx context.Context) (io.ReadCloser, error) {
	if c.http == nil {
		return nil, errNeedsHTTP
	}
	reply, err := c.http.live(ctx).open(ctx, http.MethodPost, "/v1/admin/backup", nil, nil)
	if err != nil {
		return nil, err
	}
	if reply.StatusCode != http.StatusOK {
		_ = reply.Body.Close() // it is of no use
		return nil, apierr.New(v1.Error_UNKNOWN, "the server answered %s", reply.Status)
	}
	return reply.Body, nil
}
