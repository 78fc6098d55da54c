package link

import (
	"context"
	"strings"
	"sync"

	"github.com/roost/roost/workers/protocol"
)

// servers are those of a cluster, of which a worker talks to one at a time.
type servers struct {
	// bases are the URLs that the worker's routes follow.
	bases []string

	mu      sync.Mutex
	current int
	// inUse ends, by abandon, when the worker gives the current server up.
	inUse   context.Context
	abandon context.CancelFunc
}

// newServers takes URLs between commas.
func newServers(urls, worker string) *servers {
	s := &servers{}
	for url := range strings.SplitSeq(urls, ",") {
		url = strings.TrimRight(strings.TrimSpace(url), "/")
		if !strings.Contains(url, "://") {
			url = "http://" + url
		}
		s.bases = append(s.bases, url+protocol.Root+worker)
	}
	s.inUse, s.abandon = context.WithCancel(context.Background())
	return s
}

// pick returns the current server, and a context that ends with ctx, with done, or at the next failOver.
func (s *servers) pick(ctx context.Context) (base string, _ context.Context, done func()) {
	s.mu.Lock()
	defer s.mu.Unlock()
	ctx, cancel := context.WithCancel(ctx)
	stop := context.AfterFunc(s.inUse, cancel)
	return s.bases[s.current], ctx, func() {
		stop()
		cancel()
	}
}

// failOver turns to the next server, if there is another, and ends the requests that this one may never answer.
func (s *servers) failOver() {
	s.mu.Lock()
	defer s.mu.Unlock()
	if len(s.bases) > 1 {
		s.abandon()
		s.current = (s.current + 1) % len(s.bases)
		s.inUse, s.abandon = context.WithCancel(context.Background())
	}
}
