package link

import (
	"context"
	"io"
	"strings"
	"sync"
)

// servers is those of a cluster, of which a worker talks to one at a time.
type servers struct {
	bases []string

	mu      sync.Mutex
	current int
	// trusted ends when the worker gives that server up, which it does with leave.
	trusted context.Context
	leave   context.CancelFunc
}

// newServers takes URLs between commas.
func newServers(urls, worker string) *servers {
	s := &servers{}
	for url := range strings.SplitSeq(urls, ",") {
		if url = strings.TrimRight(strings.TrimSpace(url), "/"); !strings.Contains(url, "://") {
			url = "http://" + url
		}
		s.bases = append(s.bases, url+Root+worker)
	}
	s.trusted, s.leave = context.WithCancel(context.Background())
	return s
}

// pick returns the current server, and a context that ends with ctx, with done, or when the worker moves on.
func (s *servers) pick(ctx context.Context) (base string, _ context.Context, done func()) {
	s.mu.Lock()
	defer s.mu.Unlock()
	ctx, cancel := context.WithCancel(ctx)
	stop := context.AfterFunc(s.trusted, cancel)
	return s.bases[s.current], ctx, func() {
		stop()
		cancel()
	}
}

// moveOn ends the requests to a server that may never answer them, if there is another.
func (s *servers) moveOn() {
	s.mu.Lock()
	defer s.mu.Unlock()
	if len(s.bases) > 1 {
		s.leave()
		s.current = (s.current + 1) % len(s.bases)
		s.trusted, s.leave = context.WithCancel(context.Background())
	}
}

// closingBody calls done once it is closed.
type closingBody struct {
	io.ReadCloser
	done func()
}

func (b closingBody) Close() error {
	defer b.done()
	return b.ReadCloser.Close()
}
