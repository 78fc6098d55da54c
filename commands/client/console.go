package client

import (
	"cmp"
	"context"
	"net/http"

	"google.golang.org/protobuf/proto"

	v1 "github.com/roost/roost/proto/roost/v1"
)

// ConsoleTicket returns what signs one browser in to the web console, with the client's
// rights, and the URL of the server that gave it.
func (c *Client) ConsoleTicket(ctx context.Context) (ticket *v1.ConsoleCredential, serverURL string, _ error) {
	if c.http == nil {
		return nil, "", errNeedsHTTP
	}
	ctx, cancel := context.WithTimeout(ctx, tryTimeout)
	defer cancel()
	answer, err := c.http.fetch(ctx, http.MethodPost, "/v1/console/tickets", nil, nil)
	if err = cmp.Or(err, answer.failure()); err != nil {
		return nil, "", err
	}
	ticket = &v1.ConsoleCredential{}
	return ticket, c.http.base(), proto.Unmarshal(answer.body, ticket)
}
