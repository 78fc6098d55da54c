package main

import (
	"context"
	"errors"
	"fmt"
	"path/filepath"

	"google.golang.org/protobuf/types/known/durationpb"

	"github.com/roost/roost/commands/client"
	v1 "github.com/roost/roost/proto/roost/v1"
	"github.com/roost/roost/test/bench/internal/load"
	"github.com/roost/roost/test/internal/harness"
)

// benchSustained has each client go round its own actors: it wakes one by a request, and pauses it again.
func (o options) benchSustained(ctx context.Context, server *harness.Server, c *client.Client) error {
	const clients, actorsEach, aim = 64, 4, 1000 // so many fit a worker's default --slots and --max-paused
	var calls [clients]int
	wakeAndPause := loadOn(harness.Addr(server.RouterURL), func(k int, counter counterConn) error {
		name := fmt.Sprint("sleeper-", k*actorsEach+calls[k]%actorsEach)
		calls[k]++
		unanswered := counter.call(fmt.Appendf(nil, "GET / HTTP/1.1\r\nHost: %s.default.localhost\r\n\r\n", name))
		paused, err := c.PauseActor(ctx, "default", &v1.PauseActorRequest{Name: name, Wait: durationpb.New(harness.Timeout)})
		if state := paused.GetActor().GetStatus().GetState(); err == nil && state != v1.Actor_PAUSED {
			err = fmt.Errorf("%s is %s after its pause", name, state)
		}
		return errors.Join(unanswered, err)
	})
	job, where := load.Job{Work: "wake, pause", Clients: clients, Connections: clients}, filepath.Base(server.DataDir)
	err := o.counters(ctx, c, "sleeper", clients*actorsEach, nil)
	// These start each program and leave it PAUSED, so they do not count.
	for i := 0; i < actorsEach && err == nil; i++ {
		_, err = wakeAndPause(ctx, job)
	}
	if err != nil {
		return err
	}
	o.printContest(fmt.Sprintf("%d counters, each woken from PAUSED and paused again (%s)", clients*actorsEach, where))
	standings, err := o.contest(ctx, job, contender{name: "roost", pids: []int{server.Pid()}, server: server, run: wakeAndPause})
	if err == nil {
		o.scores.add("Wakes from PAUSED, to 1,000 a second ("+where+")", standings[0].Rate/aim, atLeast(1))
	}
	return err
}
