package main

import (
	"context"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"time"

	"github.com/nats-io/nats.go"

	"github.com/roost/roost/commands/client"
	"github.com/roost/roost/proto/codec"
	"github.com/roost/roost/test/bench/internal/load"
	"github.com/roost/roost/test/internal/harness"
)

// benchRebuild creates and then updates each actor in the fastest way there is, and has the views made anew from that log.
func (o options) benchRebuild(ctx context.Context) error {
	var lives, rebuilds, ratios []float64
	for round := range o.rounds {
		err := o.withServer(ctx, "rebuild", func(ctx context.Context, server *harness.Server, _ *client.Client) error {
			live, err := o.writeTwice(ctx, server)
			if err = errors.Join(err, server.Stop()); err != nil {
				return err
			}
			rebuild, err := administer(ctx, server, "rebuild")
			if err == nil && round == 0 {
				_, err = administer(ctx, server, "verify") // against a replay that takes no shortcut
			}
			lives, rebuilds, ratios = append(lives, live.Seconds()), append(rebuilds, rebuild.Seconds()), append(ratios, live.Seconds()/rebuild.Seconds())
			return err
		})
		if err = errors.Join(err, os.RemoveAll(o.path("rebuild"))); err != nil {
			return err
		}
	}
	each := 1e6 / float64(2*o.keys)
	fmt.Printf("\n%d actors, each created and updated once by 256 clients; medians of %d rounds\n", o.keys, o.rounds)
	fmt.Printf("µs for each event: %.1f live, and %.1f in `roost admin rebuild` from its start to its exit\n", middle(lives)*each, middle(rebuilds)*each)
	o.scores.add("Rebuild's rate, to writing the same events live", middle(ratios), atLeast(3))
	return nil
}

func (o options) writeTwice(ctx context.Context, server *harness.Server) (time.Duration, error) {
	conns, err := dial(server.NATSURL, sharedConnections, nats.Token(server.Token))
	if err != nil {
		return 0, err
	}
	defer conns.close()
	keys := load.NewKeys(o.keys)
	err = createTemplate(conns[0], "default")
	began := time.Now()
	for pass := 0; pass < 2 && err == nil; pass++ {
		err = keys.Fill(ctx, func(client int, key *load.Key) error {
			return write(ctx, conns[client%len(conns)], codec.Protobuf, key)
		})
	}
	return time.Since(began), err
}

// administer times a command on the data directory of a stopped server.
func administer(ctx context.Context, server *harness.Server, verb string) (time.Duration, error) {
	command := exec.CommandContext(ctx, server.Binary, "admin", verb, "--data-dir", server.DataDir)
	command.Env = harness.Environment()
	began := time.Now()
	if output, err := command.CombinedOutput(); err != nil {
		return 0, fmt.Errorf("roost admin %s: %w: %s", verb, err, output)
	}
	return time.Since(began), nil
}
