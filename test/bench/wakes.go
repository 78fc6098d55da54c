package main

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"golang.org/x/sync/errgroup"
	"google.golang.org/protobuf/types/known/durationpb"

	"github.com/roost/roost/commands/client"
	v1 "github.com/roost/roost/proto/roost/v1"
	"github.com/roost/roost/proto/subjects"
	"github.com/roost/roost/test/internal/harness"
)

// counters makes actors of the example counter. Name goes with "-0", "-1" and so on.
func (o options) counters(ctx context.Context, c *client.Client, name string, actors int, idle *v1.IdlePolicy) error {
	_, err := c.CreateTemplate(ctx, "default", &v1.CreateTemplateRequest{
		Metadata: &v1.Metadata{Name: name},
		Spec:     &v1.TemplateSpec{Access: v1.TemplateSpec_PUBLIC, Idle: idle, Executable: &v1.ExecutableSpec{ExecutablePath: o.path("counter")}},
	})
	for i := 0; i < actors && err == nil; i++ {
		_, err = c.CreateActor(ctx, "default", &v1.CreateActorRequest{Metadata: &v1.Metadata{Name: fmt.Sprint(name, "-", i)}, Spec: &v1.ActorSpec{Template: name}})
	}
	return err
}

// onWorker runs a part with a worker in a process of its own, in place of the embedded one.
func (o options) onWorker(run part, flags ...string) part {
	return func(ctx context.Context, server *harness.Server, c *client.Client) (err error) {
		worker := &harness.Worker{Server: server, Name: "w", DataDir: server.DataDir + "-worker", Flags: flags}
		defer func() { err = errors.Join(err, worker.Stop()) }()
		_, undrained := c.DrainWorker(ctx, &v1.DrainWorkerRequest{Name: "local"})
		if err := errors.Join(undrained, worker.Start(ctx)); err != nil {
			return err
		}
		return run(ctx, server, c)
	}
}

func (o options) benchWakes(ctx context.Context, server *harness.Server, c *client.Client) error {
	const name = "counter-0"
	total := 0
	request := func() error {
		total++
		return count(ctx, server.RouterURL, name, total)
	}
	err := errors.Join(o.counters(ctx, c, "counter", 1, nil), request())
	wait := durationpb.New(harness.Timeout)
	var thaws, pauses, commands, wakes, suspends, starts latencies
	for i := 0; i < o.rounds*o.wakes && err == nil; i++ {
		err = errors.Join(
			commands.time(func() error {
				return failure(c.CreateActor(ctx, "default", &v1.CreateActorRequest{Metadata: &v1.Metadata{Name: fmt.Sprint("a", i)}, Spec: &v1.ActorSpec{Template: "counter"}}))
			}),
			pauses.time(func() error {
				return failure(c.PauseActor(ctx, "default", &v1.PauseActorRequest{Name: name, Wait: wait}))
			}),
			thaws.time(request),
			suspends.time(func() error {
				return failure(c.SuspendActor(ctx, "default", &v1.SuspendActorRequest{Name: name, Wait: wait}))
			}),
			wakes.time(request))
		start, unstarted := o.bareStart(ctx, server.DataDir, i+1)
		starts, err = append(starts, start), errors.Join(err, unstarted)
	}
	if err != nil {
		return err
	}
	where := filepath.Base(server.DataDir)
	o.scores.add("Wake from PAUSED, p95, to one command ("+where+")", o.medianRatio(thaws, commands, 95), atMost(5))
	o.scores.add("Wake from SUSPENDED, p95, to a bare start ("+where+")", o.medianRatio(wakes, starts, 95), atMost(3))
	printHeading(fmt.Sprintf("The example counter, %d rounds of %d times each (%s)", o.rounds, o.wakes, where))
	printComparison("request to reply, from PAUSED", thaws, "one durable command", commands)
	printComparison("request to reply, from SUSPENDED", wakes, "bare start to first reply", starts)
	pauses.print("pause, until frozen")
	suspends.print("suspend, until durable")
	return nil
}

// medianRatio cuts the times into rounds, and returns the median of their ratios at a percentile. The times must still be in the order of their taking.
func (o options) medianRatio(ours, baseline latencies, percentile int) float64 {
	ratios, each := make([]float64, o.rounds), len(ours)/o.rounds
	for i := range ratios {
		ratios[i] = ours[i*each:][:each].percentile(percentile) / baseline[i*each:][:each].percentile(percentile)
	}
	return medianBy(ratios, func(ratio float64) float64 { return ratio })
}

func failure(_ *v1.ActorReply, err error) error { return err }

// The crowd goes round so many actors that nearly each request wakes one and puts another to sleep.
const crowdSlots, crowdClients, crowdActorsEach = 8, 16, 15

func (o options) benchCrowd(ctx context.Context, server *harness.Server, c *client.Client) error {
	fmt.Printf("\n%d counters on %d slots of a worker, %d clients, for %s\n%-36s %7s %7s %7s\n",
		crowdClients*crowdActorsEach, crowdSlots, crowdClients, time.Duration(o.rounds)*o.duration, "making room by", "wakes/s", "p50 ms", "p95 ms")
	for _, way := range []struct {
		name string
		idle *v1.IdlePolicy
	}{{"suspend", nil}, {"pause", &v1.IdlePolicy{PauseAfter: durationpb.New(time.Hour)}}} {
		if err := o.counters(ctx, c, way.name, crowdClients*crowdActorsEach, way.idle); err != nil {
			return err
		}
		// The first round starts each program from nothing, so it does not count.
		if _, err := goRound(ctx, server, way.name, 0, time.Time{}); err != nil {
			return err
		}
		began := time.Now()
		waits, err := goRound(ctx, server, way.name, crowdActorsEach, began.Add(time.Duration(o.rounds)*o.duration))
		if err != nil {
			return err
		}
		fmt.Printf("%-36s %7.0f %7.1f %7.1f\n", way.name, float64(len(waits))/time.Since(began).Seconds(), waits.percentile(50), waits.percentile(95))
	}
	return nil
}

// goRound has each client call its actors in turn from its first call on: at least all once, and until a time.
func goRound(ctx context.Context, server *harness.Server, name string, first int, until time.Time) (latencies, error) {
	var (
		clients errgroup.Group
		waits   [crowdClients]latencies
	)
	for k := range crowdClients {
		clients.Go(func() (err error) {
			for call := first; err == nil && (call < first+crowdActorsEach || time.Now().Before(until)); call++ {
				actor := fmt.Sprint(name, "-", k*crowdActorsEach+call%crowdActorsEach)
				err = waits[k].time(func() error { return count(ctx, server.RouterURL, actor, call/crowdActorsEach+1) })
			}
			return err
		})
	}
	err := clients.Wait()
	return slices.Concat(waits[:]...), err
}

// bareStart times the same program with no Roost around it.
func (o options) bareStart(ctx context.Context, dir string, expected int) (time.Duration, error) {
	addr, err := harness.FreeAddr()
	if err != nil {
		return 0, err
	}
	host, port, _ := net.SplitHostPort(addr)
	program := exec.CommandContext(ctx, o.path("counter"))
	program.Env = harness.Environment("HOST="+host, "PORT="+port, "ROOST_DATA_DIR="+dir)
	began := time.Now()
	if err := program.Start(); err != nil {
		return 0, err
	}
	defer func() {
		_ = program.Process.Kill() // it has saved its count
		_ = program.Wait()
	}()
	// No pause between tries, which would flatter Roost.
	for {
		err := count(ctx, "http://"+addr, "", expected)
		if _, notListening := errors.AsType[*net.OpError](err); !notListening || time.Since(began) > harness.Timeout {
			return time.Since(began), err
		}
	}
}

func count(ctx context.Context, url, actor string, expected int) error {
	request, err := http.NewRequestWithContext(ctx, http.MethodPost, url, nil)
	if err != nil {
		return err
	}
	request.Header.Set(subjects.HeaderActor, "default/"+actor)
	response, err := http.DefaultClient.Do(request)
	if err != nil {
		return err
	}
	body, err := io.ReadAll(response.Body)
	if got := strings.TrimSpace(string(body)); err == nil && got != fmt.Sprint(expected) {
		err = fmt.Errorf("the count is %q, not %d", got, expected)
	}
	return errors.Join(err, response.Body.Close())
}
