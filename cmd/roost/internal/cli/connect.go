package cli

import (
	"cmp"
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"io/fs"
	"net/netip"
	"net/url"
	"strings"

	"github.com/spf13/cobra"

	"github.com/roost/roost/cmd/roost/internal/datadir"
	"github.com/roost/roost/cmd/roost/internal/server"
	"github.com/roost/roost/commands/client"
	"github.com/roost/roost/proto/apierr"
	"github.com/roost/roost/proto/kinds"
	v1 "github.com/roost/roost/proto/roost/v1"
	"github.com/roost/roost/proto/sys/tlsfiles"
)

// endpoints are the known ones, or else the default addresses.
func (a *app) endpoints() datadir.Endpoints {
	found, err := a.knownEndpoints()
	if err != nil {
		found.NATSURL, found.HTTPURL = "nats://"+server.DefaultNATSAddr, "http://"+server.DefaultHTTPAddr
		found.RouterURL = cmp.Or(found.RouterURL, "http://"+server.DefaultRouterAddr)
	}
	return found
}

// knownEndpoints come from one place, so that two servers are never mixed: the context if
// there is one, else the environment if it names a server, else the data directory.
func (a *app) knownEndpoints() (found datadir.Endpoints, err error) {
	found = datadir.Endpoints{NATSURL: variable("ROOST_NATS_URL"), HTTPURL: variable("ROOST_HTTP_URL")}
	if a.context != nil {
		found = datadir.Endpoints{NATSURL: a.context.NATSURL, HTTPURL: a.context.HTTPURL}
	}
	if found == (datadir.Endpoints{}) {
		var announced bool
		if found, announced = a.serverDir().Endpoints(); !announced {
			found, err = datadir.Endpoints{}, fmt.Errorf("no server is ready on %s: start one with `roost serve`, or name its --data-dir", a.serverDir())
		}
	}
	found.RouterURL = cmp.Or(a.override("ROOST_ROUTER_URL"), a.saved().RouterURL, found.RouterURL)
	return found, err
}

// token sends the data directory's token only to this machine.
func (a *app) token(urls ...string) (string, error) {
	if token := a.override("ROOST_TOKEN"); token != "" {
		return token, nil
	}
	if token, err := a.saved().ReadToken(); token != "" || err != nil {
		return token, err
	}
	local, _ := a.serverDir().Endpoints()
	for _, address := range urls {
		if address != "" && !isLoopback(address) && address != local.NATSURL && address != local.HTTPURL && address != local.RouterURL {
			return "", fmt.Errorf("set ROOST_TOKEN to reach %s, or give its context a token", address)
		}
	}
	token, err := a.serverDir().Token()
	if errors.Is(err, fs.ErrNotExist) {
		return "", fmt.Errorf("no token is in %s: start a server with `roost serve`, name its --data-dir, or set ROOST_TOKEN", a.serverDir())
	}
	return token, err
}

// trust is nil for the system's authorities. A server that was found by its data directory is known by its own certificate.
func (a *app) trust() (*tls.Config, error) {
	if own := a.endpoints().CertFile; own != "" {
		return tlsfiles.PinnedFile(own), nil
	}
	file := cmp.Or(a.override("ROOST_CA_FILE"), a.saved().CAFile)
	if file == "" {
		return nil, nil
	}
	config, err := tlsfiles.Trusting(file)
	if err != nil {
		return nil, fmt.Errorf("ROOST_CA_FILE, or the context's caFile: %w", err)
	}
	return config, nil
}

// isLoopback takes a URL, or a cluster's between commas.
func isLoopback(address string) bool {
	if first, rest, several := strings.Cut(address, ","); several {
		return isLoopback(strings.TrimSpace(first)) && isLoopback(strings.TrimSpace(rest))
	}
	if !strings.Contains(address, "://") {
		address = "//" + address
	}
	parsed, err := url.Parse(address)
	if err != nil {
		return false
	}
	ip, _ := netip.ParseAddr(parsed.Hostname())
	return ip.IsLoopback() || parsed.Hostname() == "localhost"
}

func (a *app) connect(ctx context.Context, endpoints datadir.Endpoints) (*client.Client, error) {
	token, err := a.token(endpoints.NATSURL, endpoints.HTTPURL)
	if err != nil {
		return nil, err
	}
	trust, err := a.trust()
	if err != nil {
		return nil, err
	}
	c, err := client.Connect(ctx, client.Config{NATSURL: endpoints.NATSURL, HTTPURL: endpoints.HTTPURL, Token: token, TLS: trust})
	if _, untrusted := errors.AsType[*tls.CertificateVerificationError](err); untrusted {
		err = fmt.Errorf("%w; ROOST_CA_FILE can name who signed its certificate", err)
	} else if apierr.Code(err) == v1.Error_UNAVAILABLE {
		err = fmt.Errorf("%w; is `roost serve` running?", err)
	}
	return c, err
}

// connected is an action that talks to the server.
func (a *app) connected(run func(ctx context.Context, c *client.Client, args []string) error) func(*cobra.Command, []string) error {
	return a.action(func(ctx context.Context, args []string) error {
		c, err := a.connect(ctx, a.endpoints())
		if err != nil {
			return err
		}
		defer c.Close()
		return run(ctx, c, args)
	})
}

func (a *app) tenantFor(kind kinds.Kind) string {
	if kind.Global() {
		return ""
	}
	return a.tenant
}
