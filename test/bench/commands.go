package main

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"os"
	"os/exec"
	"slices"
	"strconv"
	"time"

	"github.com/nats-io/nats.go"
	"golang.org/x/sync/errgroup"

	"github.com/roost/roost/proto/subjects"
	"github.com/roost/roost/test/internal/harness"
)

// sharedConnections is how many connections the clients share, when they do.
const sharedConnections = 4

// target is the connections to a server under load.
type target []*nats.Conn

type round struct {
	rate, p50, p99 float64
}

func (o options) benchCommands(ctx context.Context) (err error) {
	server := &harness.Server{Binary: o.path("roost"), DataDir: o.path("commands")}
	defer func() { err = errors.Join(err, server.Stop()) }()
	if err := server.Start(ctx); err != nil {
		return err
	}
	roost, err := dial(server.NATSURL, slices.Max(o.clients), nats.Token(server.Token))
	if err != nil {
		return err
	}
	defer roost.close()
	if err := send(roost[0], "roost.cmd.default.template.create", `{"metadata":{"name":"t"},"spec":{"executable":{"executablePath":"true"}}}`); err != nil {
		return err
	}
	packed, stopPacked, err := o.startBare(ctx, true)
	if err != nil {
		return err
	}
	defer stopPacked()
	single, stopSingle, err := o.startBare(ctx, false)
	if err != nil {
		return err
	}
	defer stopSingle()

	fmt.Printf("Durable commands: actor.create in JSON with a command id, median of %d rounds of %s\n", o.rounds, o.duration)
	fmt.Printf("%19s  %-25s  %-31s  %s\n", "", "roost", "bare loop, packed appends", "one append each")
	fmt.Printf("%7s %11s  %9s %7s %7s  %9s %7s %7s %5s  %9s %5s\n", "clients", "connections", "per s", "p50 ms", "p99 ms", "per s", "p50 ms", "p99 ms", "ratio", "per s", "ratio")
	for _, clients := range o.clients {
		for _, connections := range slices.Compact([]int{clients, min(clients, sharedConnections)}) {
			medians, err := o.compare(ctx, clients, roost[:connections], packed[:connections], single[:connections])
			if err != nil {
				return err
			}
			ours, base, plain := medians[0], medians[1], medians[2]
			fmt.Printf("%7d %11d  %9.0f %7.2f %7.2f  %9.0f %7.2f %7.2f %5.2f  %9.0f %5.2f\n", clients, connections,
				ours.rate, ours.p50, ours.p99, base.rate, base.p50, base.p99, ours.rate/base.rate, plain.rate, ours.rate/plain.rate)
		}
	}
	return nil
}

// compare returns each target's median round. They take turns, so that a slow
// minute of the machine slows them all.
func (o options) compare(ctx context.Context, clients int, targets ...target) ([]round, error) {
	rounds := make([][]round, len(targets))
	for range o.rounds {
		for i, t := range targets {
			r, err := t.load(ctx, clients, o.duration)
			if err != nil {
				return nil, err
			}
			rounds[i] = append(rounds[i], r)
		}
	}
	medians := make([]round, len(targets))
	for i := range medians {
		medians[i] = median(rounds[i])
	}
	return medians, nil
}

func (o options) startBare(ctx context.Context, pack bool) (bare target, stop func(), err error) {
	addr, err := harness.FreeAddr()
	if err != nil {
		return nil, nil, err
	}
	process := exec.CommandContext(ctx, o.path("bare"), "--serve-bare", addr, fmt.Sprint("--pack=", pack), "--dir", o.path(fmt.Sprint("bare-", pack)))
	process.Stderr = os.Stderr
	if err := process.Start(); err != nil {
		return nil, nil, err
	}
	stop = func() {
		bare.close()
		_ = process.Process.Kill() // its data is thrown away
		_ = process.Wait()
	}
	err = harness.Await("the bare server", func() (bool, error) {
		probe, err := dial("nats://"+addr, 1)
		defer probe.close()
		return err == nil && send(probe[0], "roost.cmd.ready", "{}") == nil, nil
	})
	if err == nil {
		bare, err = dial("nats://"+addr, slices.Max(o.clients))
	}
	if err != nil {
		stop()
	}
	return bare, stop, err
}

func dial(url string, connections int, options ...nats.Option) (target, error) {
	var t target
	for range connections {
		conn, err := nats.Connect(url, options...)
		if err != nil {
			t.close()
			return nil, err
		}
		t = append(t, conn)
	}
	return t, nil
}

func (t target) close() {
	for _, conn := range t {
		conn.Close()
	}
}

// load has each client send one command after another. Names and ids are random,
// so the writes spread over all keys.
func (t target) load(ctx context.Context, clients int, duration time.Duration) (round, error) {
	var group errgroup.Group
	each, began := make([]latencies, clients), time.Now()
	for client := range clients {
		group.Go(func() error {
			for now := time.Now(); now.Sub(began) < duration; now = time.Now() {
				body := `{"metadata":{"name":"a` + randomWord() + `"},"spec":{"template":"t"}}`
				if err := cmp.Or(ctx.Err(), send(t[client%len(t)], "roost.cmd.default.actor.create", body)); err != nil {
					return err
				}
				each[client] = append(each[client], time.Since(now))
			}
			return nil
		})
	}
	if err := group.Wait(); err != nil {
		return round{}, err
	}
	took, all := time.Since(began), slices.Concat(each...)
	return round{rate: float64(len(all)) / took.Seconds(), p50: all.percentile(50), p99: all.percentile(99)}, nil
}

func send(conn *nats.Conn, subject, body string) error {
	request := &nats.Msg{Subject: subject, Data: []byte(body), Header: nats.Header{subjects.HeaderCommandID: {randomWord() + randomWord()}}}
	reply, err := conn.RequestMsg(request, harness.Patience)
	if err == nil && (reply.Header.Get(subjects.HeaderError) != "" || !bytes.HasPrefix(reply.Data, []byte(`{"position":`))) {
		err = fmt.Errorf("%s was answered with %s", subject, reply.Data)
	}
	return err
}

func randomWord() string { return strconv.FormatUint(rand.Uint64(), 36) }

func median(rounds []round) round {
	slices.SortFunc(rounds, func(a, b round) int { return cmp.Compare(a.rate, b.rate) })
	return rounds[len(rounds)/2]
}
