package client

import (
	"context"
	"net/http"

	"google.golang.org/protobuf/proto"

	"github.com/roost/roost/proto/apierr"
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
	if err != nil {
		return nil, "", err
	}
	if answer.failed {
		var failure v1.ErrorReply
		if proto.Unmarshal(answer.body, &failure) != nil || failure.GetError() == nil {
			return nil, "", apierr.New(v1.Error_INTERNAL, "the server's error reply cannot be read")
		}
		return nil, "", failure.GetError()
	}
	ticket = &v1.ConsoleCredential{}
	return ticket, c.http.base(), proto.Unmarshal(answer.body, ticket)
}
