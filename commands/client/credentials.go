package client

import (
	"cmp"
	"context"
	"crypto/rand"
	"net/http"

	"google.golang.org/protobuf/proto"

	"github.com/roost/roost/proto/kinds"
	v1 "github.com/roost/roost/proto/roost/v1"
	"github.com/roost/roost/proto/subjects"
)

// NewToken returns the text of a new token, and the hash for its spec. The text is never sent.
func NewToken() (text, hash string) {
	text = "roost_" + rand.Text()
	return text, v1.TokenHash(text)
}

// CreateToken makes the token with the spec's hash valid.
func (c *Client) CreateToken(ctx context.Context, request *v1.CreateTokenRequest, options ...Option) (*v1.TokenReply, error) {
	reply := &v1.TokenReply{}
	return reply, c.Command(ctx, "", kinds.Token, subjects.Create, request, reply, options...)
}

// RevokeToken deletes a token, and ends the connections that were made with it.
func (c *Client) RevokeToken(ctx context.Context, request *v1.RevokeTokenRequest, options ...Option) (*v1.TokenReply, error) {
	reply := &v1.TokenReply{}
	return reply, c.Command(ctx, "", kinds.Token, subjects.Revoke, request, reply, options...)
}

// CreateSecret stores a value that specs can refer to.
func (c *Client) CreateSecret(ctx context.Context, tenant string, request *v1.CreateSecretRequest, options ...Option) (*v1.SecretReply, error) {
	reply := &v1.SecretReply{}
	return reply, c.Command(ctx, tenant, kinds.Secret, subjects.Create, request, reply, options...)
}

// UpdateSecret sets another value, for the programs that start from now on.
func (c *Client) UpdateSecret(ctx context.Context, tenant string, request *v1.UpdateSecretRequest, options ...Option) (*v1.SecretReply, error) {
	reply := &v1.SecretReply{}
	return reply, c.Command(ctx, tenant, kinds.Secret, subjects.Update, request, reply, options...)
}

// DeleteSecret removes one. While it is in use that is FAILED_PRECONDITION, unless the request has Force.
func (c *Client) DeleteSecret(ctx context.Context, tenant string, request *v1.DeleteSecretRequest, options ...Option) (*v1.SecretReply, error) {
	reply := &v1.SecretReply{}
	return reply, c.Command(ctx, tenant, kinds.Secret, subjects.Delete, request, reply, options...)
}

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
