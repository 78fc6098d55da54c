package main

import (
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/nats-io/nats.go"
	"github.com/prometheus/procfs"

	"github.com/roost/roost/commands/client"
	"github.com/roost/roost/proto/codec"
	v1 "github.com/roost/roost/proto/roost/v1"
	"github.com/roost/roost/test/bench/internal/load"
	"github.com/roost/roost/test/internal/harness"
)

const (
	// growth is how many times as many actors the larger server has.
	growth = 10
	// memoryGoal is for a server's peak, in MiB.
	memoryGoal = 512
)

// population is a server full of sleeping actors.
type population struct {
	*actorSet
	name string
	c    *client.Client
	// counters are the actors that have a program to wake. Their names lie among the others.
	counters []string
	peakMiB  float64
}

// benchMillion shows what depends on the number of actors.
func (o options) benchMillion(ctx context.Context) error {
	return o.withPopulation(ctx, o.keys, func(few *population) error {
		return o.withPopulation(ctx, growth*o.keys, func(many *population) error {
			both := [2]*population{few, many}
			against := fmt.Sprint(", ", many.name, " to ", len(few.keys))
			for _, step := range []func(context.Context, [2]*population, string) error{o.compareRestarts, o.compareLoads, o.compareWakesAmong} {
				if err := step(ctx, both, against); err != nil {
					return err
				}
			}
			err := errors.Join(few.notePeak(), many.notePeak())
			fmt.Printf(rowFormat, "peak resident MiB, filling included", few.peakMiB, many.peakMiB, many.peakMiB/few.peakMiB)
			o.scores.add(fmt.Sprintf("Peak memory with %s, to %d MiB", many.name, memoryGoal), many.peakMiB/memoryGoal, atMost(1))
			return err
		})
	})
}

func (o options) withPopulation(ctx context.Context, actors int, use func(*population) error) error {
	return o.withServer(ctx, fmt.Sprint("actors-", actors), func(ctx context.Context, server *harness.Server, c *client.Client) (err error) {
		p := &population{name: fmt.Sprint(actors, " actors"), c: c}
		p.actorSet, err = fillActors(ctx, server, actors, manyClients)
		defer p.close()
		if err == nil {
			err = o.counters(ctx, c, "counter", 0, nil)
		}
		for i := 0; i < o.wakes && err == nil; i++ {
			p.counters = append(p.counters, load.NewName())
			err = errors.Join(
				failure(c.CreateActor(ctx, "default", &v1.CreateActorRequest{Metadata: named(p.counters[i]), Spec: &v1.ActorSpec{Template: "counter"}})),
				p.wake(ctx, p.counters[i], 1, new(latencies)))
		}
		if err != nil {
			return err
		}
		o.settle(server)
		return use(p)
	})
}

// settle is a rest that outlasts the check of the whole log, which follows a start.
func (o options) settle(server *harness.Server) {
	o.duration = harness.Timeout
	o.rest([]int{server.Pid()})
}

func (p *population) wake(ctx context.Context, actor string, expected int, took *latencies) error {
	return errors.Join(
		took.time(func() error { return count(ctx, p.server.RouterURL, actor, expected) }),
		failure(p.c.SuspendActor(ctx, "default", &v1.SuspendActorRequest{Name: actor, Wait: longWait})))
}

func (p *population) notePeak() error {
	peak, err := peakMiB(p.server)
	p.peakMiB = max(p.peakMiB, peak)
	return err
}

func peakMiB(server *harness.Server) (float64, error) {
	proc, err := procfs.NewProc(server.Pid())
	if err != nil {
		return 0, err
	}
	status, err := proc.NewStatus()
	return float64(status.VmHWM) / mebibyte, err
}

// compareRestarts times a start up to the reply to the first command, which pays for what the start has put off.
func (o options) compareRestarts(ctx context.Context, both [2]*population, against string) error {
	var took [2]latencies
	for range o.rounds {
		for i, p := range both {
			p.close()
			if err := errors.Join(p.notePeak(), p.server.Stop(), took[i].time(func() error { return p.start(ctx) })); err != nil {
				return err
			}
			o.settle(p.server)
		}
	}
	few, many := took[0].percentile(50), took[1].percentile(50)
	fmt.Printf("\n%s beside %s, medians of %d rounds\n", both[0].name, both[1].name, o.rounds)
	fmt.Printf(rowFormat, "start to first command, ms", few, many, many/few)
	o.scores.add("Restart"+against, many/few, atMost(1.5))
	return nil
}

func (p *population) start(ctx context.Context) (err error) {
	if err = p.server.Start(ctx); err != nil {
		return err
	}
	if p.conns, err = dial(p.server.NATSURL, sharedConnections, nats.Token(p.server.Token)); err != nil {
		return err
	}
	return write(ctx, p.conns[0], codec.Protobuf, p.keys.Any())
}

// compareLoads updates, since creates would make the smaller set larger.
func (o options) compareLoads(ctx context.Context, both [2]*population, against string) error {
	o.printContest("Keys from all over the set")
	for _, work := range []load.Work{load.Get, load.Page, load.Update} {
		standings, err := o.contest(ctx, load.Job{Work: work, Clients: manyClients, Connections: sharedConnections},
			both[0].contender(both[0].name, codec.Protobuf, both[0].server.Pid()), both[1].contender(both[1].name, codec.Protobuf, both[1].server.Pid()))
		if err != nil {
			return err
		}
		o.scores.add(fmt.Sprintf("p99 of %s%s", work, against), standings[1].P99/standings[0].P99, atMost(1.3))
	}
	return nil
}

func (o options) compareWakesAmong(ctx context.Context, both [2]*population, against string) error {
	var p99s [2][]float64
	for round := range o.rounds {
		var took [2]latencies
		for n := range o.wakes {
			for i, p := range both {
				if err := p.wake(ctx, p.counters[n], round+2, &took[i]); err != nil {
					return err
				}
			}
		}
		p99s[0], p99s[1] = append(p99s[0], took[0].percentile(99)), append(p99s[1], took[1].percentile(99))
	}
	few, many := middle(p99s[0]), middle(p99s[1])
	fmt.Printf(rowFormat, "wake from SUSPENDED, p99 ms", few, many, many/few)
	o.scores.add("p99 of a wake"+against, many/few, atMost(1.3))
	return nil
}

func middle(figures []float64) float64 { return slices.Sorted(slices.Values(figures))[len(figures)/2] }
