package main

import (
	"context"
	"errors"
	"fmt"

	"google.golang.org/protobuf/types/known/durationpb"

	"github.com/roost/roost/commands/client"
	v1 "github.com/roost/roost/proto/roost/v1"
	"github.com/roost/roost/test/internal/harness"
)

const smallPython = `
import os
from http.server import BaseHTTPRequestHandler, HTTPServer
class Handler(BaseHTTPRequestHandler):
    def do_POST(self):
        self.send_response(200)
        self.end_headers()
HTTPServer((os.environ["HOST"], int(os.environ["PORT"])), Handler).serve_forever()`

// compareFirstStarts times a new actor's first request by each way in which a sandbox can begin. They take turns.
func (o options) compareFirstStarts(ctx context.Context, server *harness.Server, worker string, c *client.Client) error {
	wait := durationpb.New(harness.Timeout)
	template := func(name string, snapshots *v1.SnapshotPolicy) error {
		program := &v1.ExecutableSpec{ExecutionType: v1.ExecutableSpec_SANDBOX, ExecutablePath: "python3", Args: []string{"-c", smallPython}}
		spec := &v1.TemplateSpec{Access: v1.TemplateSpec_PUBLIC, Executable: program, Snapshots: snapshots}
		_, err := c.CreateTemplate(ctx, "default", &v1.CreateTemplateRequest{Metadata: &v1.Metadata{Name: name}, Spec: spec, Wait: wait})
		return err
	}
	start := func(times *latencies, spec *v1.ActorSpec) error {
		return errors.Join(
			failure(c.CreateActor(ctx, "default", &v1.CreateActorRequest{Metadata: &v1.Metadata{Name: "new"}, Spec: spec})),
			times.time(func() error { return touch(ctx, server.RouterURL, "new") }),
			failure(c.DeleteActor(ctx, "default", &v1.DeleteActorRequest{Name: "new", Wait: wait, Force: true})),
			awaitWorkerMetric(ctx, server, worker, onePrestart))
	}
	plain, golden := &v1.ActorSpec{Template: "plain"}, &v1.ActorSpec{Template: "golden"}
	// An actor with a variable of its own gets no prestart.
	booted := &v1.ActorSpec{Template: "plain", Env: []*v1.EnvVar{{Name: "OWN", Value: "1"}}}
	var boots, prestarts, goldens latencies
	err := errors.Join(template("plain", nil), template("golden", &v1.SnapshotPolicy{Golden: true}), start(new(latencies), plain), start(new(latencies), golden))
	for i := 0; i < 3*o.rounds && err == nil; i++ {
		for times, spec := range map[*latencies]*v1.ActorSpec{&boots: booted, &prestarts: plain, &goldens: golden} {
			err = errors.Join(err, awaitWorkerMetric(ctx, server, worker, oneSpare), start(times, spec))
		}
	}
	if err != nil {
		return err
	}
	printHeading(fmt.Sprintf("The first request of a new Python sandbox, %d times each", 3*o.rounds))
	printComparison("from a prestart", prestarts, "from a boot", boots)
	printComparison("from a golden snapshot", goldens, "from a boot", boots)
	return nil
}
