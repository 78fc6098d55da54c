package main

import (
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"time"

	etcd "go.etcd.io/etcd/client/v3"
	"go.uber.org/zap"

	"github.com/roost/roost/test/bench/internal/load"
)

// waitTimeout bounds the wait for a leader, and what a round may take beyond its time.
const waitTimeout = 90 * time.Second

type driver struct {
	load.Setup
	keys load.Keys
	// conns all go to the leader.
	conns []*etcd.Client
}

func newDriver(ctx context.Context, setup load.Setup) (*driver, error) {
	d := &driver{Setup: setup, keys: load.NewKeys(setup.Keys)}
	if err := d.findLeader(ctx); err != nil {
		return nil, err
	}
	if err := d.connect(1); err != nil {
		return nil, err
	}
	return d, d.keys.Fill(ctx, func(_ int, key *load.Key) error {
		ctx, cancel := context.WithTimeout(ctx, waitTimeout)
		defer cancel()
		return d.swap(ctx, d.conns[0], key)
	})
}

func (d *driver) findLeader(ctx context.Context) error {
	ctx, cancel := context.WithTimeout(ctx, waitTimeout)
	defer cancel()
	conn, err := etcd.New(etcd.Config{Endpoints: d.Endpoints, Logger: zap.NewNop()})
	if err != nil {
		return err
	}
	for poll := time.Tick(50 * time.Millisecond); ctx.Err() == nil; <-poll {
		for _, endpoint := range d.Endpoints {
			if status, err := conn.Status(ctx, endpoint); err == nil && status.Leader == status.Header.GetMemberId() {
				d.Endpoints = []string{endpoint}
				return conn.Close()
			}
		}
	}
	return fmt.Errorf("etcd has no leader after %s", waitTimeout)
}

func (d *driver) connect(connections int) error {
	for len(d.conns) < connections {
		conn, err := etcd.New(etcd.Config{Endpoints: d.Endpoints, DialTimeout: waitTimeout})
		if err != nil {
			return err
		}
		d.conns = append(d.conns, conn)
	}
	return nil
}

func (d *driver) run(ctx context.Context, job load.Job) (load.Round, error) {
	if err := d.connect(job.Connections); err != nil {
		return load.Round{}, err
	}
	ctx, cancel := context.WithTimeout(ctx, job.Duration+waitTimeout)
	defer cancel()
	return load.Run(ctx, job.Clients, job.Duration, func(client int) error {
		conn := d.conns[client%job.Connections]
		switch job.Work {
		case load.Create:
			return d.swap(ctx, conn, &load.Key{Name: load.NewName()})
		case load.Update:
			return d.swap(ctx, conn, d.keys.Own(client, job.Clients))
		case load.TwoUpdates:
			key := d.keys.Own(client, job.Clients)
			return errors.Join(d.swap(ctx, conn, key), d.swap(ctx, conn, key))
		case load.Get:
			return read(ctx, conn, 1, d.keys.Any().Name)
		case load.Page:
			// With an open end etcd would count every later key.
			first := rand.N(len(d.keys) - load.PageSize)
			return read(ctx, conn, load.PageSize, d.keys[first].Name, etcd.WithRange(d.keys[first+load.PageSize].Name), etcd.WithLimit(load.PageSize))
		}
		return fmt.Errorf("there is no work %q", job.Work)
	})
}

// swap is a compare-and-swap. A key that is absent has version 0.
func (d *driver) swap(ctx context.Context, conn *etcd.Client, key *load.Key) error {
	reply, err := conn.Txn(ctx).If(etcd.Compare(etcd.Version(key.Name), "=", key.Version)).Then(etcd.OpPut(key.Name, load.Text(d.ValueBytes))).Commit()
	if err == nil && !reply.Succeeded {
		err = fmt.Errorf("%s is not at version %d", key.Name, key.Version)
	}
	key.Version++
	return err
}

func read(ctx context.Context, conn *etcd.Client, expected int, key string, options ...etcd.OpOption) error {
	reply, err := conn.Get(ctx, key, options...)
	if err == nil && len(reply.Kvs) != expected {
		err = fmt.Errorf("a read from %s found %d keys, not %d", key, len(reply.Kvs), expected)
	}
	return err
}
