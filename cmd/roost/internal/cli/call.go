package cli

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"strings"

	"github.com/spf13/cobra"

	"github.com/roost/roost/proto/codec"
	v1 "github.com/roost/roost/proto/roost/v1"
	"github.com/roost/roost/proto/subjects"
)

func (a *app) callCommand() *cobra.Command {
	var method, data string
	cmd := &cobra.Command{
		Use:   "call NAME [PATH]",
		Short: "Send an HTTP request to an actor through the router, which wakes it",
		Args:  cobra.RangeArgs(1, 2),
		RunE: a.action(func(ctx context.Context, args []string) error {
			var body io.Reader
			if data != "" {
				method, body = cmp.Or(method, http.MethodPost), strings.NewReader(data)
			}
			if data == "-" {
				body = a.in
			}
			return a.call(ctx, strings.ToUpper(cmp.Or(method, http.MethodGet)), args[0], strings.Join(args[1:], ""), body)
		}),
	}
	cmd.Flags().StringVarP(&method, "method", "X", "", "the method: GET, or POST with --data")
	cmd.Flags().StringVarP(&data, "data", "d", "", "the body, or - for standard input")
	return cmd
}

func (a *app) call(ctx context.Context, method, actor, path string, body io.Reader) error {
	router := a.endpoints().RouterURL
	if router == "" {
		return errors.New("set ROOST_ROUTER_URL to the server's router, such as http://127.0.0.1:7080")
	}
	token, err := a.token(router)
	if err != nil {
		return err
	}
	trust, err := a.trust()
	if err != nil {
		return err
	}
	request, err := http.NewRequestWithContext(ctx, method, strings.TrimRight(router, "/")+"/"+strings.TrimPrefix(path, "/"), body)
	if err != nil {
		return err
	}
	request.Header.Set(subjects.HeaderActor, a.tenant+"/"+actor)
	request.Header.Set(subjects.HeaderToken, token)
	// Not through a client, which would follow a program's redirect with the token.
	response, err := (&http.Transport{Proxy: http.ProxyFromEnvironment, TLSClientConfig: trust}).RoundTrip(request)
	if err != nil {
		return fmt.Errorf("call the router at %s: %w", router, err)
	}
	defer func() { _ = response.Body.Close() }()
	if response.Header.Get(subjects.HeaderError) != "" {
		var refusal v1.ErrorReply
		if text, err := io.ReadAll(io.LimitReader(response.Body, codec.MaxBodyBytes)); err == nil && codec.UnmarshalReply(text, &refusal) == nil && refusal.GetError() != nil {
			return refusal.GetError()
		}
	}
	if _, err := io.Copy(a.out, response.Body); err != nil {
		return err
	}
	if response.StatusCode >= http.StatusBadRequest {
		return fmt.Errorf("the actor answered %s", response.Status)
	}
	return nil
}
