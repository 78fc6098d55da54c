package server

import (
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"net"
	"net/http"
	"sync/atomic"
	"time"

	"go.uber.org/zap"
)

const (
	idleTimeout = 2 * time.Minute
	// replyGrace is how long a listener gets, once all else has stopped, to finish its replies.
	replyGrace = time.Second
)

// listener is an HTTP port that answers from the server's first moment, with a
// handler that changes once the server is ready.
type listener struct {
	addr    net.Addr
	handler atomic.Pointer[http.Handler]
}

func (l *listener) serve(handler http.Handler) { l.handler.Store(&handler) }

func (l *listener) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	(*l.handler.Load()).ServeHTTP(w, r)
}

func (s *server) listen(ctx context.Context, flag, addr string, starting http.Handler) (*listener, error) {
	return s.listenWith(ctx, s.tls, flag, addr, starting)
}

func (s *server) listenWith(ctx context.Context, secure *tls.Config, flag, addr string, starting http.Handler) (*listener, error) {
	errorLog, err := zap.NewStdLogAt(s.logger.Named("http"), zap.WarnLevel)
	if err != nil {
		return nil, err
	}
	socket, err := new(net.ListenConfig).Listen(ctx, "tcp", addr)
	if err != nil {
		return nil, fmt.Errorf("%w; choose another %s", err, flag)
	}
	if secure != nil {
		socket = tls.NewListener(socket, secure) // for HTTP/1.1 alone, so that a connection is one caller's at a time
	}
	l := &listener{addr: socket.Addr()}
	l.serve(starting)
	server := &http.Server{
		Handler: l, ReadHeaderTimeout: s.settings.HTTPTimeout, IdleTimeout: idleTimeout, ErrorLog: errorLog, ConnContext: withConn,
	}
	go func() {
		if err := server.Serve(socket); !errors.Is(err, http.ErrServerClosed) {
			s.fail(fmt.Errorf("serve %s: %w", addr, err))
		}
	}()
	s.undo.add(func() error {
		ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), replyGrace)
		defer cancel()
		if server.Shutdown(ctx) != nil {
			return server.Close()
		}
		return nil
	})
	return l, nil
}

// urlOf is how a client on this machine reaches a listener.
func urlOf(scheme string, addr net.Addr) string {
	if tcp, ok := addr.(*net.TCPAddr); ok && tcp.IP.IsUnspecified() {
		addr = &net.TCPAddr{IP: net.IPv4(127, 0, 0, 1), Port: tcp.Port}
	}
	return scheme + "://" + addr.String()
}

// routerDomain is how the URL of an actor ends.
func (s *server) routerDomain() string {
	_, port, _ := net.SplitHostPort(s.router.addr.String()) // a listener's address has one
	return net.JoinHostPort(s.settings.Workers.Router.Domain, port)
}
