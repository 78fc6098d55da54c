package actor

import (
	"context"
	"net"
	"net/http"
	"net/netip"
	"time"

	"golang.org/x/sync/semaphore"

	"github.com/roost/roost/workers/agent/node"
	"github.com/roost/roost/workers/protocol/ingress"
)

const (
	dialTimeout = 30 * time.Second
	backlogPoll = time.Millisecond
)

func newTransport(run node.Run, address string) *http.Transport {
	pacer := pacer{run: run, turn: semaphore.NewWeighted(1)}
	if parsed, err := netip.ParseAddrPort(address); err == nil && !run.Sandboxed() {
		pacer.port = int(parsed.Port())
	}
	return &http.Transport{
		DialContext:         pacer.dial,
		Proxy:               ingress.RefuseReplay,
		MaxIdleConnsPerHost: 256,
		// Shorter than the keep-alive of common servers (gunicorn's is 2 s), so that
		// no request is sent on a connection that the program is just closing.
		IdleConnTimeout:    time.Second,
		DisableCompression: true,
	}
}

// pacer connects only while the program's listen backlog has room. A wake lets all
// parked requests go together, and the kernel resets those that overflow it; the
// backlog of Python's http.server is 5.
type pacer struct {
	run node.Run
	// port is 0 if the kernel cannot be asked about its backlog, as for a sandbox.
	port int
	turn *semaphore.Weighted
}

func (p pacer) dial(ctx context.Context, network, address string) (net.Conn, error) {
	ctx, cancel := context.WithTimeout(ctx, dialTimeout)
	defer cancel()
	if err := p.turn.Acquire(ctx, 1); err != nil {
		return nil, err
	}
	defer p.turn.Release(1)
	for p.port != 0 && backlogFull(p.port) && ctx.Err() == nil {
		time.Sleep(backlogPoll)
	}
	return p.run.Dial(ctx, network, address)
}
