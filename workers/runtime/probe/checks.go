package probe

import (
	"context"
	"crypto/tls"
	"io"
	"net"
	"net/http"
	"strings"

	v1 "github.com/roost/roost/proto/roost/v1"
)

// check is one try of a probe. A success has no reason.
type check func(context.Context) (v1.ProbeResult_Outcome, string)

func newCheck(target Target, index int, probe *v1.HealthProbe) check {
	switch probe.EffectiveType() {
	case v1.HealthProbe_HTTP:
		return resolvedOnce(func() (check, error) { return httpCheck(target, probe.GetHttpProbe()) })
	case v1.HealthProbe_TCP:
		return resolvedOnce(func() (check, error) { return tcpCheck(target, probe.GetTcpProbe()) })
	default:
		return func(ctx context.Context) (v1.ProbeResult_Outcome, string) {
			return target.Check(ctx, index, probe.GetExecutableProbe().GetExecutableTemplate())
		}
	}
}

// resolvedOnce returns a check that gives UNKNOWN until resolve succeeds, and from then on runs the check that this
// gave.
func resolvedOnce(resolve func() (check, error)) check {
	var resolved check
	return func(ctx context.Context) (v1.ProbeResult_Outcome, string) {
		if resolved == nil {
			var err error
			if resolved, err = resolve(); err != nil {
				return v1.ProbeResult_UNKNOWN, err.Error()
			}
		}
		return resolved(ctx)
	}
}

func tcpCheck(target Target, probe *v1.TcpProbe) (check, error) {
	address, err := target.Expand(probe.GetAddress())
	if probe.GetAddress() == "" {
		address, err = target.MainAddress()
	}
	if err == nil {
		_, _, err = net.SplitHostPort(address)
	}
	if err != nil {
		return nil, err
	}
	return func(ctx context.Context) (v1.ProbeResult_Outcome, string) {
		conn, err := target.Dial(ctx, "tcp", address)
		if err != nil {
			return v1.ProbeResult_FAILURE, err.Error()
		}
		_ = conn.Close() // it was accepted
		return v1.ProbeResult_SUCCESS, ""
	}, nil
}

func httpCheck(target Target, probe *v1.HttpProbe) (check, error) {
	request, err := httpRequest(target, probe)
	if err != nil {
		return nil, err
	}
	transport := &http.Transport{DialContext: target.Dial, DisableKeepAlives: true, TLSClientConfig: &tls.Config{RootCAs: target.Roots()}}
	client := &http.Client{Transport: transport}
	return func(ctx context.Context) (v1.ProbeResult_Outcome, string) {
		response, err := client.Do(request.Clone(ctx))
		if err != nil {
			return v1.ProbeResult_FAILURE, err.Error()
		}
		defer func() { _ = response.Body.Close() }()
		// Read even on success, since hanging up first makes some servers log an error.
		body, _ := io.ReadAll(io.LimitReader(response.Body, MaxQuoted))
		reason := strings.TrimSuffix("the answer is "+response.Status+": "+strings.TrimSpace(string(body)), ": ")
		switch response.StatusCode / 100 {
		case 2:
			return v1.ProbeResult_SUCCESS, ""
		case 3:
			return v1.ProbeResult_UNKNOWN, reason
		default:
			return v1.ProbeResult_FAILURE, reason
		}
	}, nil
}

func httpRequest(target Target, probe *v1.HttpProbe) (*http.Request, error) {
	url, err := target.Expand(probe.GetUrl())
	if err == nil && strings.HasPrefix(url, "/") {
		var address string
		address, err = target.MainAddress()
		url = "http://" + address + url
	}
	if err != nil {
		return nil, err
	}
	request, err := http.NewRequestWithContext(context.Background(), http.MethodGet, url, nil)
	if err != nil {
		return nil, err
	}
	for _, header := range probe.GetHeaders() {
		value, err := target.Expand(header.GetValue())
		if err != nil {
			return nil, err
		}
		request.Header.Add(header.GetName(), value)
	}
	if host := request.Header.Get("Host"); host != "" {
		request.Host = host
	}
	return request, nil
}
