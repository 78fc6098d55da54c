package main

import (
	"context"
	"errors"
	"fmt"
	"strings"

	"golang.org/x/sync/errgroup"
	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/types/known/durationpb"

	"github.com/roost/roost/commands/client"
	v1 "github.com/roost/roost/proto/roost/v1"
	"github.com/roost/roost/test/internal/harness"
)

// consoleQuery is one that the page makes. Its answer has `each` so often, whatever the number of actors.
type consoleQuery struct {
	name, path, each string
	times            int
}

const (
	consoleAwake = 4
	consoleItem  = `"uid":`
)

var consoleQueries = []consoleQuery{
	{"counts by state", "console/census", `"SUSPENDED"`, 1},
	{"the same in a tenant", "console/census?tenant=default", `"SUSPENDED"`, 1},
	{"workers and slots", "console/workers", fmt.Sprint(`"usedSlots":`, consoleAwake), 1},
	{"a worker's actors", "console/workers/local/actors", consoleItem, consoleAwake},
	{"a page of actors", "actors?pageSize=50", consoleItem, 50},
	{"those that run", "actors?pageSize=50&state=RUNNING", consoleItem, consoleAwake},
	{"those that sleep", "actors?pageSize=50&state=SUSPENDED", consoleItem, 50},
	{"search by name", "actors?pageSize=50&namePrefix=a9-", consoleItem, 10},
	{"the same without a match", "actors?pageSize=50&namePrefix=a5z", consoleItem, 0},
	{"an actor's timeline", "tenants/default/actors/root/history?last=50", `"ActorCreated"`, 1},
	{"its tree, all others being forks", "console/tenants/default/actors/root/lineage", `"origin":`, 50},
	{"operations", "console/operations", `"CREATE_TENANT"`, 1},
	{"a pool's holders and queue", "console/tenants/default/pools/gpus/use", consoleItem, 1},
	{"the plots", "console/activity", `"startTime"`, 1},
}

// benchConsole asks two servers in turn, so that a slow minute of the machine slows both.
func (o options) benchConsole(ctx context.Context) error {
	if len(o.consoleActors) != 2 || min(o.consoleActors[0], o.consoleActors[1]) < 100 {
		return errors.New("--console-actors takes two numbers, each 100 or more")
	}
	return o.withServer(ctx, "console-few", func(ctx context.Context, few *harness.Server, fewClient *client.Client) error {
		return o.withServer(ctx, "console-many", func(ctx context.Context, many *harness.Server, manyClient *client.Client) error {
			if err := errors.Join(o.fillConsole(ctx, fewClient, o.consoleActors[0]), o.fillConsole(ctx, manyClient, o.consoleActors[1])); err != nil {
				return err
			}
			return o.timeConsole(ctx, [2]*harness.Server{few, many})
		})
	})
}

func (o options) timeConsole(ctx context.Context, servers [2]*harness.Server) error {
	fmt.Printf("\nThe console's queries over HTTP, median ms by the number of actors\n%-36s %7d %7d %7s\n", "", o.consoleActors[0], o.consoleActors[1], "ratio")
	var worst float64
	for _, query := range consoleQueries {
		var took [2]latencies
		for range o.rounds * o.wakes {
			for i, server := range servers {
				if err := took[i].time(func() error { return query.ask(ctx, server) }); err != nil {
					return err
				}
			}
		}
		few, many := took[0].percentile(50), took[1].percentile(50)
		fmt.Printf(rowFormat, query.name, few, many, many/few)
		worst = max(worst, many/few)
	}
	fmt.Printf("the worst ratio: %.2f\n", worst)
	return nil
}

func (q consoleQuery) ask(ctx context.Context, server *harness.Server) error {
	body, err := fetch(ctx, server.HTTPURL+"/v1/"+q.path, server.Token)
	if err == nil && strings.Count(string(body), q.each) != q.times {
		err = fmt.Errorf("%s should hold %s %d times, and is: %.400s", q.path, q.each, q.times, body)
	}
	return err
}

// fillConsole makes an actor and its forks. Ten names start with each a<N>-.
func (o options) fillConsole(ctx context.Context, c *client.Client, actors int) error {
	const tenant = "default"
	wait := durationpb.New(harness.Timeout)
	_, err := c.CreateTemplate(ctx, tenant, &v1.CreateTemplateRequest{
		Metadata: &v1.Metadata{Name: "counter"}, Spec: &v1.TemplateSpec{Executable: &v1.ExecutableSpec{ExecutablePath: o.path("counter")}},
	})
	step := func(_ proto.Message, failed error) { err = errors.Join(err, failed) }
	step(c.CreateActor(ctx, tenant, &v1.CreateActorRequest{Metadata: &v1.Metadata{Name: "root"}, Spec: &v1.ActorSpec{Template: "counter"}}))
	step(c.ResumeActor(ctx, tenant, &v1.ResumeActorRequest{Name: "root", Wait: wait}))
	step(c.SuspendActor(ctx, tenant, &v1.SuspendActorRequest{Name: "root", Wait: wait}))
	step(c.CreatePool(ctx, tenant, &v1.CreatePoolRequest{Metadata: &v1.Metadata{Name: "gpus"}}))
	step(c.CreateItem(ctx, tenant, &v1.CreateItemRequest{Metadata: &v1.Metadata{Name: "gpu"}, Spec: &v1.ItemSpec{Pool: "gpus"}}))
	step(c.Acquire(ctx, tenant, &v1.AcquirePoolRequest{Name: "gpus", Owner: "bench"}))
	name := func(i int) string { return fmt.Sprintf("a%d-%d", i/10, i%10) }
	forks, forking := errgroup.WithContext(ctx)
	forks.SetLimit(256)
	for i := 0; i < actors && err == nil; i++ {
		forks.Go(func() error {
			_, err := c.ForkActor(forking, tenant, &v1.ForkActorRequest{Name: name(i), From: "root"})
			return err
		})
	}
	err = errors.Join(err, forks.Wait())
	for i := 0; i < consoleAwake && err == nil; i++ {
		step(c.ResumeActor(ctx, tenant, &v1.ResumeActorRequest{Name: name(i), Wait: wait}))
	}
	return err
}
