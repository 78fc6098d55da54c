package cli

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/roost/roost/proto/codec"
	"github.com/roost/roost/proto/kinds"
	v1 "github.com/roost/roost/proto/roost/v1"
	"github.com/roost/roost/proto/subjects"
)

const routerDialTimeout = 5 * time.Second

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
				body = io.NopCloser(a.in) // a router that is down must leave it open for the next
			}
			return a.call(ctx, strings.ToUpper(cmp.Or(method, http.MethodGet)), args[0], strings.Join(args[1:], ""), body)
		}),
	}
	cmd.Flags().StringVarP(&method, "method", "X", "", "the method: GET, or POST with --data")
	cmd.Flags().StringVarP(&data, "data", "d", "", "the body, or - for standard input")
	return cmd
}

// route sends the request to the first router that takes a connection. One that has taken it may have
// passed the request on, so no other is tried.
func (a *app) route(ctx context.Context, method, actor, path string, body io.Reader) (*http.Response, error) {
	routers := strings.FieldsFunc(a.endpoints().RouterURL, func(r rune) bool { return r == ',' || r == ' ' })
	if len(routers) == 0 {
		return nil, errors.New("set ROOST_ROUTER_URL to the server's router, such as http://127.0.0.1:7080")
	}
	token, err := a.token(routers...)
	if err != nil {
		return nil, err
	}
	trust, err := a.trust()
	if err != nil {
		return nil, err
	}
	// An http.Client would follow a program's redirect and send the token there, so the transport is used directly.
	transport := &http.Transport{Proxy: http.ProxyFromEnvironment, TLSClientConfig: trust, DialContext: (&net.Dialer{Timeout: routerDialTimeout}).DialContext}
	var faults []error
	for _, router := range routers {
		request, err := http.NewRequestWithContext(ctx, method, strings.TrimRight(router, "/")+"/"+strings.TrimPrefix(path, "/"), body)
		if err != nil {
			return nil, err
		}
		request.Header.Set(subjects.HeaderActor, a.tenant+"/"+actor)
		request.Header.Set(subjects.HeaderToken, token)
		response, err := transport.RoundTrip(request)
		if err == nil {
			return response, nil
		}
		faults = append(faults, fmt.Errorf("call the router at %s: %w", router, err))
		if fault, ok := errors.AsType[*net.OpError](err); !ok || fault.Op != "dial" {
			break
		}
	}
	return nil, errors.Join(faults...)
}

func (a *app) call(ctx context.Context, method, actor, path string, body io.Reader) error {
	response, err := a.route(ctx, method, actor, path, body)
	if err != nil {
		return err
	}
	defer func() { _ = response.Body.Close() }()
	if response.Header.Get(subjects.HeaderError) != "" {
		var refusal v1.ErrorReply
		if text, err := io.ReadAll(io.LimitReader(response.Body, codec.MaxBodyBytes)); err == nil && codec.UnmarshalReply(text, &refusal) == nil && refusal.GetError() != nil {
			if refusal.GetError().GetCode() == v1.Error_FAILED_PRECONDITION { // the router tells its callers no cause
				return hintedError{refusal.GetError(), describeLine(kinds.Actor, a.tenant+"/"+actor) + " shows its status."}
			}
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
