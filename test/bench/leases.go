package main

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"os"
	"strings"
	"sync/atomic"
	"time"

	"github.com/roost/roost/test/bench/internal/load"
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
	url, itemType string
	// foreign servers may fail requests, which are then counted.
	foreign bool
	client  *http.Client

	failures atomic.Int64
}

func newBoskosTarget(url, itemType string) *boskosTarget {
	return &boskosTarget{
		url: strings.TrimRight(url, "/"), itemType: itemType,
		client: &http.Client{Timeout: harness.Timeout, Transport: &http.Transport{MaxIdleConnsPerHost: manyClients}},
	}
}

// leasedBytes is about the size of a leased item.
const leasedBytes = 200

func (o options) benchLeases(ctx context.Context) (err error) {
	peer, err := o.startEtcd(ctx, 1, leasedBytes)
	defer peer.stop()
	if err != nil {
		return err
	}
	fmt.Println()
	contenders := []contender{peer.contender()}
	for _, items := range o.leases.items {
		pool := &harness.Server{Binary: o.path("roost"), DataDir: o.path(fmt.Sprint("leases-", items))}
		defer func() { err = errors.Join(err, pool.Stop()) }()
		url, err := startBoskos(ctx, pool, items)
		if err != nil {
			return err
		}
		contenders = append(contenders, contender{fmt.Sprint("roost, ", items, " items"), []int{pool.Pid()}, pool, newBoskosTarget(url, benchType).load})
	}
	if o.leases.url != "" {
		foreign := newBoskosTarget(o.leases.url, o.leases.itemType)
		foreign.foreign, contenders = true, append(contenders, contender{name: o.leases.url, run: foreign.load})
		defer func() { fmt.Printf("%d requests to %s failed.\n", foreign.failures.Load(), o.leases.url) }()
	}
	o.printContest("Leases: /acquire and /release through the Boskos API, beside two writes to etcd")
	if _, err := o.contest(ctx, sharing(load.TwoUpdates, 1), contenders...); err != nil {
		return err
	}
	standings, err := o.contest(ctx, sharing(load.TwoUpdates, manyClients), contenders...)
	for i := 0; i < len(o.leases.items) && err == nil; i++ {
		o.scores.add(fmt.Sprintf("lease cycles, %d items, to two writes to etcd", o.leases.items[i]), standings[i+1].Rate/standings[0].Rate, atLeast(1))
	}
	return err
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

func (t *boskosTarget) load(ctx context.Context, job load.Job) (load.Round, error) {
	return load.Run(ctx, job.Clients, job.Duration, func(int) error {
		for began := time.Now(); ; t.failures.Add(1) {
			// A new owner each time, as each job of a CI system is.
			if err := t.cycle(ctx, randomWord()); err == nil || !t.foreign || ctx.Err() != nil || time.Since(began) > harness.Timeout {
				return err
			}
		}
	})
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
