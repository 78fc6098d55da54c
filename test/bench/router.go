package main

import (
	"bufio"
	"context"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/http/httputil"
	"net/url"
	"os/exec"
	"path/filepath"
	"slices"
	"sync"
	"syscall"
	"time"

	"google.golang.org/protobuf/types/known/durationpb"

	"github.com/roost/roost/commands/client"
	v1 "github.com/roost/roost/proto/roost/v1"
	"github.com/roost/roost/proto/subjects"
	"github.com/roost/roost/test/bench/internal/load"
	"github.com/roost/roost/test/internal/harness"
)

// benchRouter calls an awake counter with a tenant's token. It takes turns with the same program behind
// bare proxies, up to as many in a row as the request passes processes of Roost. The goal is for one.
func (o options) benchRouter(hops int) part {
	return func(ctx context.Context, server *harness.Server, c *client.Client) error {
		const name = "private"
		token := load.Text(32)
		_, noTemplate := c.CreateTemplate(ctx, "default", &v1.CreateTemplateRequest{
			Metadata: &v1.Metadata{Name: name}, Spec: &v1.TemplateSpec{Executable: &v1.ExecutableSpec{ExecutablePath: o.path("counter")}},
		})
		_, noToken := c.CreateToken(ctx, &v1.CreateTokenRequest{
			Metadata: &v1.Metadata{Name: name}, Spec: &v1.TokenSpec{Scope: v1.TokenSpec_CALL, Tenant: "default", Names: []string{name}, Hash: v1.TokenHash(token)},
		})
		request := fmt.Appendf(nil, "GET / HTTP/1.1\r\nHost: %s.default.localhost\r\n%s: %s\r\n\r\n", name, subjects.HeaderToken, token)
		ask := func(_ int, counter counterConn) error { return counter.call(request) }
		proxies, stop, noProxies := o.startProxies(ctx, hops, ask)
		defer stop()
		err := errors.Join(noTemplate, noToken, noProxies, failure(c.CreateActor(ctx, "default", &v1.CreateActorRequest{Metadata: &v1.Metadata{Name: name}, Spec: &v1.ActorSpec{Template: name}})),
			failure(c.ResumeActor(ctx, "default", &v1.ResumeActorRequest{Name: name, Wait: durationpb.New(harness.Timeout)})))
		if err != nil {
			return err
		}
		roost := contender{name: "roost", pids: []int{server.Pid()}, server: server, run: loadOn(harness.Addr(server.RouterURL), ask)}
		o.printContest("An awake actor that needs a token (" + filepath.Base(server.DataDir) + ")")
		for _, clients := range []int{1, 64} {
			standings, err := o.contest(ctx, load.Job{Work: "request", Clients: clients, Connections: clients}, append(slices.Clone(proxies), roost)...)
			if err != nil {
				return err
			}
			if hops == 1 {
				o.scores.add(fmt.Sprintf("Requests through the router, %d at once, to a bare proxy", clients), standings[1].Rate/standings[0].Rate, atLeast(0.9))
			}
		}
		return nil
	}
}

// errand is one operation of a client that has a connection of its own.
type errand func(client int, counter counterConn) error

func loadOn(addr string, do errand) func(context.Context, load.Job) (load.Round, error) {
	return func(ctx context.Context, job load.Job) (_ load.Round, err error) {
		counters := make([]counterConn, job.Clients)
		for i := range counters {
			if counters[i], err = dialCounter(ctx, addr, job.Duration); err != nil {
				return load.Round{}, err
			}
			defer counters[i].close() // all last until the round ends
		}
		operation := func(client int) error { return do(client, counters[client]) }
		// Once before the clock starts, since connections to the program do not outlast another contender's turn.
		if _, err := load.Run(ctx, job.Clients, 0, operation); err != nil {
			return load.Round{}, err
		}
		return load.Run(ctx, job.Clients, job.Duration, operation)
	}
}

// counterConn reads counters that stand at 0. It does without http.Client, whose own cost would bring any two proxies closer.
type counterConn struct {
	conn    net.Conn
	replies *bufio.Reader
}

func dialCounter(ctx context.Context, addr string, duration time.Duration) (counterConn, error) {
	conn, err := new(net.Dialer).DialContext(ctx, "tcp", addr)
	if err != nil {
		return counterConn{}, err
	}
	return counterConn{conn, bufio.NewReader(conn)}, conn.SetDeadline(time.Now().Add(duration + harness.Timeout))
}

func (c counterConn) call(request []byte) error {
	if _, err := c.conn.Write(request); err != nil {
		return err
	}
	response, err := http.ReadResponse(c.replies, nil)
	if err != nil {
		return err
	}
	body, err := io.ReadAll(response.Body)
	if err == nil && string(body) != "0\n" {
		err = fmt.Errorf("%s answered %s: %s", c.conn.RemoteAddr(), response.Status, body)
	}
	return errors.Join(err, response.Body.Close())
}

func (c counterConn) close() { _ = c.conn.Close() }

// startProxies starts a counter and a row of proxies before it, nearest first. The caller must call stop, also after an error.
func (o options) startProxies(ctx context.Context, hops int, ask errand) (proxies []contender, stop func(), _ error) {
	var started []*exec.Cmd
	stop = func() {
		for _, process := range started {
			_ = process.Process.Kill() // it has nothing to save
			_ = process.Wait()
		}
	}
	for hop, next := 0, ""; hop <= hops; hop++ {
		addr, err := harness.FreeAddr()
		if err != nil {
			return nil, stop, err
		}
		host, port, _ := net.SplitHostPort(addr)
		process := exec.CommandContext(ctx, o.path("counter"))
		if hop > 0 {
			process = exec.CommandContext(ctx, o.path("bare"), "--serve-bare", addr, "--proxy-to", next)
		}
		// The counter has a session of its own, as an actor's program has: the kernel may share the cores out by session.
		process.Env, process.SysProcAttr = harness.Environment("HOST="+host, "PORT="+port, "ROOST_DATA_DIR="+o.scratch), &syscall.SysProcAttr{Setsid: hop == 0}
		if err := process.Start(); err != nil {
			return nil, stop, err
		}
		started, next = append(started, process), addr
		proxies = append(proxies, contender{name: fmt.Sprint("bare proxy, ", hop, " in a row"), pids: []int{process.Process.Pid}, run: loadOn(addr, ask)})
	}
	return proxies[1:], stop, harness.Await("the bare proxies", func() (bool, error) {
		_, err := proxies[hops].run(ctx, load.Job{Clients: 1})
		return err == nil, nil
	})
}

// serveProxy is Go's reverse proxy at its best: it keeps a connection for each client, and uses its buffers again. Like
// the router, it tells the program who has called.
func serveProxy(ctx context.Context, addr, to string) error {
	target := &url.URL{Scheme: "http", Host: to}
	server := http.Server{Addr: addr, ReadHeaderTimeout: harness.Timeout, Handler: &httputil.ReverseProxy{
		Rewrite: func(r *httputil.ProxyRequest) {
			r.SetURL(target)
			r.SetXForwarded()
		},
		Transport: &http.Transport{MaxIdleConnsPerHost: 256, DisableCompression: true}, BufferPool: new(proxyBuffers),
	}}
	context.AfterFunc(ctx, func() { _ = server.Close() })
	return server.ListenAndServe()
}

type proxyBuffers struct{ pool sync.Pool }

const proxyBufferBytes = 32 << 10

func (b *proxyBuffers) Get() []byte {
	if buffer, ok := b.pool.Get().(*[proxyBufferBytes]byte); ok {
		return buffer[:]
	}
	return make([]byte, proxyBufferBytes)
}

func (b *proxyBuffers) Put(buffer []byte) { b.pool.Put((*[proxyBufferBytes]byte)(buffer)) }
