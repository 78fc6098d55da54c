package main

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"os"
	"slices"
	"strings"
	"sync/atomic"
	"time"

	"github.com/nats-io/nats.go"
	"golang.org/x/sync/errgroup"

	"github.com/roost/roost/commands/client"
	"github.com/roost/roost/test/internal/harness"
)

// leaseOptions are those of the part "leases".
type leaseOptions struct {
	// items are the sizes of the pools. The first is the one that the others are compared to.
	items []int
	// url names another Boskos server to measure as well, and itemType its type with enough free resources.
	url, itemType string
}

const (
	benchType   = "bench"
	manyClients = 64
)

// boskosTarget is a Boskos server under load.
type boskosTarget struct {
	name, url, itemType string
	// foreign servers may fail requests, which are then counted.
	foreign bool
	client  *http.Client

	failures atomic.Int64
	rounds   []round
}

func newBoskosTarget(name, url, itemType string) *boskosTarget {
	return &boskosTarget{
		name: name, url: strings.TrimRight(url, "/"), itemType: itemType,
		client: &http.Client{Timeout: harness.Patience, Transport: &http.Transport{MaxIdleConnsPerHost: manyClients}},
	}
}

func (o options) benchLeases(ctx context.Context, server *harness.Server, _ *client.Client) (err error) {
	plain, err := dial(server.NATSURL, manyClients, nats.Token(server.Token))
	if err != nil {
		return err
	}
	defer plain.close()
	if err := send(plain[0], "roost.cmd.default.template.create", `{"metadata":{"name":"t"},"spec":{"executable":{"executablePath":"true"}}}`); err != nil {
		return err
	}
	fmt.Printf("\nLeases: /acquire and /release through the Boskos door, median of %d rounds of %s\n", o.rounds, o.duration)
	var targets []*boskosTarget
	for _, items := range o.leases.items {
		pool := &harness.Server{Binary: o.path("roost"), DataDir: o.path(fmt.Sprint("leases-", items))}
		defer func() { err = errors.Join(err, pool.Stop()) }()
		url, err := startBoskos(ctx, pool, items)
		if err != nil {
			return err
		}
		targets = append(targets, newBoskosTarget(fmt.Sprint(items, " items"), url, benchType))
	}
	if o.leases.url != "" {
		foreign := newBoskosTarget(o.leases.url, o.leases.url, o.leases.itemType)
		foreign.foreign, targets = true, append(targets, foreign)
	}
	fmt.Printf("%7s  %-24s %9s %7s %7s %7s %9s %9s %9s\n", "clients", "server", "cycles/s", "p50 ms", "p99 ms", "errors", "to first", "NATS/s", "to NATS")
	for _, clients := range []int{1, manyClients} {
		if err := o.compareLeases(ctx, clients, plain[:clients], targets); err != nil {
			return err
		}
	}
	return nil
}

// compareLeases has the targets and the plain NATS commands take turns, as compare does.
func (o options) compareLeases(ctx context.Context, clients int, plain target, targets []*boskosTarget) error {
	var commands []round
	for range o.rounds {
		r, err := plain.load(ctx, clients, o.duration)
		for i := 0; i < len(targets) && err == nil; i++ {
			err = targets[i].load(ctx, clients, o.duration)
		}
		if commands = append(commands, r); err != nil {
			return err
		}
	}
	base := median(commands)
	var first round
	for _, t := range targets {
		own := median(t.rounds)
		first, t.rounds = cmp.Or(first, own), nil
		fmt.Printf("%7d  %-24s %9.0f %7.2f %7.2f %7d %9.2f %9.0f %9.2f\n", clients, t.name, own.rate, own.p50, own.p99, t.failures.Swap(0), own.rate/first.rate, base.rate, own.rate/base.rate)
	}
	return nil
}

func startBoskos(ctx context.Context, server *harness.Server, items int) (url string, err error) {
	config := []byte("resources:\n- type: " + benchType + "\n  names:\n")
	for range items {
		config = fmt.Appendf(config, "  - i%s\n", randomWord())
	}
	addr, err := harness.FreeAddr()
	server.Flags = []string{"--boskos-addr", addr, "--boskos-config", server.DataDir + ".yaml"}
	if err = errors.Join(err, os.WriteFile(server.DataDir+".yaml", config, 0o600)); err != nil {
		return "", err
	}
	began := time.Now()
	err = server.Start(ctx)
	fmt.Printf("A first start with %d items takes %.2f s.\n", items, time.Since(began).Seconds())
	return "http://" + addr, err
}

func (t *boskosTarget) load(ctx context.Context, clients int, duration time.Duration) error {
	group, ctx := errgroup.WithContext(ctx)
	each, began := make([]latencies, clients), time.Now()
	for i := range clients {
		group.Go(func() error {
			for now := time.Now(); now.Sub(began) < duration; now = time.Now() {
				// A new owner each time, as each job of a CI system is.
				if err := t.cycle(ctx, randomWord()); err == nil {
					each[i] = append(each[i], time.Since(now))
				} else if t.failures.Add(1); !t.foreign || ctx.Err() != nil {
					return err
				}
			}
			return nil
		})
	}
	err := group.Wait()
	var r round
	if took, all := time.Since(began), slices.Concat(each...); len(all) > 0 {
		r = round{rate: float64(len(all)) / took.Seconds(), p50: all.percentile(50), p99: all.percentile(99)}
	}
	t.rounds = append(t.rounds, r)
	return err
}

func (t *boskosTarget) cycle(ctx context.Context, owner string) error {
	body, err := t.post(ctx, "/acquire?state=free&dest=busy&type="+url.QueryEscape(t.itemType)+"&owner="+owner)
	if err != nil {
		return err
	}
	var leased struct{ Name, Owner string }
	if err := json.Unmarshal(body, &leased); err != nil || leased.Owner != owner {
		return fmt.Errorf("an acquire by %s was answered with %s", owner, body)
	}
	// Boskos may refuse a release that comes too soon, and the resource must not stay leased.
	const releaseTries = 20
	for try := 1; ; try++ {
		if _, err = t.post(ctx, "/release?dest=free&name="+url.QueryEscape(leased.Name)+"&owner="+owner); err == nil || !t.foreign || try == releaseTries {
			return err
		}
		t.failures.Add(1)
		time.Sleep(50 * time.Millisecond)
	}
}

func (t *boskosTarget) post(ctx context.Context, path string) ([]byte, error) {
	request, err := http.NewRequestWithContext(ctx, http.MethodPost, t.url+path, http.NoBody)
	if err != nil {
		return nil, err
	}
	reply, err := t.client.Do(request)
	if err != nil {
		return nil, err
	}
	body, err := io.ReadAll(reply.Body)
	if err = errors.Join(err, reply.Body.Close()); err == nil && reply.StatusCode != http.StatusOK {
		err = fmt.Errorf("%s was answered with %s: %s", path, reply.Status, body)
	}
	return body, err
}
