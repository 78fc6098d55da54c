package main

import (
	"bufio"
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"math/rand/v2"
	"net"
	"sync/atomic"
	"time"

	"github.com/nats-io/nats.go"

	"github.com/roost/roost/commands/client"
	"github.com/roost/roost/test/bench/internal/load"
	"github.com/roost/roost/test/internal/harness"
)

const (
	followedTenants = 100
	// stalledTenant's follower reads nothing.
	stalledTenant = 0
)

// audience is the tenants of a server, each with a token for its follower.
type audience struct {
	server *harness.Server
	conns  target
	tokens []string
}

// follow starts one follower, which counts the changes that it gets. With no counter it is stalled.
type follow func(ctx context.Context, tenant int, heard *atomic.Int64) (io.Closer, error)

func tenantName(number int) string { return fmt.Sprint("t", number) }

func (o options) benchSubscribers(ctx context.Context, server *harness.Server, c *client.Client) (err error) {
	a := audience{server: server, tokens: make([]string, followedTenants)}
	if a.conns, err = dial(server.NATSURL, sharedConnections, nats.Token(server.Token)); err != nil {
		return err
	}
	defer a.conns.close()
	for i := range a.tokens {
		if a.tokens[i], err = tenantWithToken(ctx, c, tenantName(i)); err == nil {
			err = createTemplate(a.conns[0], tenantName(i))
		}
		if err != nil {
			return err
		}
	}
	o.printContest(fmt.Sprintf("Creates in %d tenants, each with a follower, of which one is stalled", followedTenants))
	contenders := []contender{o.followedBy(a, "no followers", nil), o.followedBy(a, "NATS subscriptions", a.subscribe), o.followedBy(a, "watches", a.watch)}
	standings, err := o.contest(ctx, load.Job{Work: load.Create, Clients: 256, Connections: sharedConnections}, contenders...)
	if err != nil {
		return err
	}
	for i := 1; i < len(contenders); i++ {
		o.scores.add(fmt.Sprintf("Command rate with %d %s, to none", followedTenants, contenders[i].name), standings[i].Rate/standings[0].Rate, atLeast(0.7))
	}
	return o.floodStalled(ctx, a)
}

// floodStalled sends the stalled followers far more than a server should keep for them.
func (o options) floodStalled(ctx context.Context, a audience) error {
	for _, start := range []follow{a.subscribe, a.watch} {
		stalled, err := start(ctx, stalledTenant, nil)
		if err != nil {
			return err
		}
		defer func() { _ = stalled.Close() }()
	}
	flood, err := load.Run(ctx, 256, time.Duration(o.rounds)*o.duration, func(client int) error { return a.create(client, stalledTenant) })
	peak, unknown := peakMiB(a.server)
	fmt.Printf("After %d more changes for a stalled subscription and a stalled watch, the server's peak is %.0f MiB.\n", flood.Done, peak)
	o.scores.add(fmt.Sprintf("Peak memory with stalled followers, to %d MiB", memoryGoal), peak/memoryGoal, atMost(1))
	return errors.Join(err, unknown)
}

func (a audience) create(client, tenant int) error {
	return send(a.conns[client%len(a.conns)], "roost.cmd."+tenantName(tenant)+".actor.create",
		`{"metadata":{"name":"`+load.NewName()+`","annotations":{"note":"`+load.Text(noteBytes)+`"}},"spec":{"template":"t"}}`)
}

// followedBy fails unless each follower but the stalled one gets all changes of its tenant.
func (o options) followedBy(a audience, name string, start follow) contender {
	return contender{name: name, pids: []int{a.server.Pid()}, server: a.server, run: func(ctx context.Context, job load.Job) (load.Round, error) {
		var made, heard [followedTenants]atomic.Int64
		for tenant := 0; tenant < followedTenants && start != nil; tenant++ {
			counter := &heard[tenant]
			if tenant == stalledTenant {
				counter = nil
			}
			follower, err := start(ctx, tenant, counter)
			if err != nil {
				return load.Round{}, err
			}
			defer func() { _ = follower.Close() }()
		}
		// The kernel takes megabytes for a reader that has stopped, before the server notices.
		if _, err := load.Run(ctx, job.Clients, o.duration/4, func(client int) error { return a.create(client, stalledTenant) }); err != nil {
			return load.Round{}, err
		}
		round, err := load.Run(ctx, job.Clients, job.Duration, func(client int) error {
			tenant := rand.N(followedTenants)
			made[tenant].Add(1)
			return a.create(client, tenant)
		})
		for tenant := stalledTenant + 1; tenant < followedTenants && start != nil && err == nil; tenant++ {
			err = harness.Await("the changes of "+tenantName(tenant), func() (bool, error) { return heard[tenant].Load() == made[tenant].Load(), nil })
		}
		return round, err
	}}
}

type closerFunc func()

func (f closerFunc) Close() error {
	f()
	return nil
}

func (a audience) subscribe(ctx context.Context, tenant int, heard *atomic.Int64) (io.Closer, error) {
	subject := "roost.changes." + tenantName(tenant) + ".>"
	if heard == nil {
		return a.subscribeAndStall(ctx, subject, a.tokens[tenant])
	}
	conn, err := nats.Connect(a.server.NATSURL, nats.Token(a.tokens[tenant]))
	if err != nil {
		return nil, err
	}
	_, err = conn.Subscribe(subject, func(*nats.Msg) { heard.Add(1) })
	if err = errors.Join(err, conn.Flush()); err != nil {
		conn.Close()
	}
	return closerFunc(conn.Close), err
}

// subscribeAndStall speaks the protocol itself, since NATS's client never stops reading.
func (a audience) subscribeAndStall(ctx context.Context, subject, token string) (io.Closer, error) {
	conn, err := new(net.Dialer).DialContext(ctx, "tcp", harness.Addr(a.server.NATSURL))
	if err != nil {
		return nil, err
	}
	_, err = fmt.Fprintf(conn, "CONNECT {\"verbose\":false,\"headers\":true,\"auth_token\":%q}\r\nSUB %s 1\r\nPING\r\n", token, subject)
	for lines := bufio.NewScanner(conn); err == nil && lines.Scan(); {
		if lines.Text() == "PONG" {
			return conn, nil
		}
	}
	return nil, errors.Join(errors.New("the stalled subscriber was not let in"), err, conn.Close())
}

func (a audience) watch(ctx context.Context, tenant int, heard *atomic.Int64) (io.Closer, error) {
	body, err := open(ctx, a.server.HTTPURL+"/v1/watch?tenant="+tenantName(tenant), a.tokens[tenant])
	if err == nil && heard != nil {
		go func() {
			for lines := bufio.NewScanner(bufio.NewReaderSize(body, 64<<10)); lines.Scan(); {
				if bytes.HasPrefix(lines.Bytes(), []byte("data: ")) {
					heard.Add(1)
				}
			}
		}()
	}
	return body, err
}
