package main

import (
	"context"
	"errors"
	"fmt"
	"os"
	"slices"

	"github.com/roost/roost/commands/client"
	"github.com/roost/roost/proto/codec"
	"github.com/roost/roost/test/bench/internal/load"
	"github.com/roost/roost/test/internal/harness"
)

// rivals is etcd and Roost with as many objects, of one size.
type rivals struct{ etcd, protobuf, json contender }

// beside fills Roost through its writer, and an etcd with as many members, and then measures.
func (o options) beside(ctx context.Context, writer *harness.Server, servers []*harness.Server, measure func(rivals) error) error {
	actors, err := fillActors(ctx, writer, o.keys, slices.Max(o.clients))
	defer actors.close()
	if err != nil {
		return err
	}
	peer, err := o.startEtcd(ctx, len(servers), actors.valueBytes)
	defer peer.stop()
	if err != nil {
		return err
	}
	var pids []int
	for _, server := range servers {
		pids = append(pids, server.Pid())
	}
	o.printContest(fmt.Sprintf("Beside etcd: %d of each, with %d objects of %d bytes", len(servers), o.keys, actors.valueBytes))
	return measure(rivals{peer.contender(), actors.contender("roost, protobuf", codec.Protobuf, pids...), actors.contender("roost, JSON", codec.JSON, pids...)})
}

func (o options) benchReads(ctx context.Context, server *harness.Server, _ *client.Client) error {
	return o.beside(ctx, server, []*harness.Server{server}, func(r rivals) error {
		for _, work := range []load.Work{load.Get, load.Page} {
			for _, clients := range []int{1, manyClients} {
				job := sharing(work, clients)
				standings, err := o.contest(ctx, job, r.etcd, r.protobuf, r.json)
				if err != nil {
					return err
				}
				o.scoreFormats(describe(job), standings, 1)
			}
		}
		return nil
	})
}

func (o options) benchCommands(ctx context.Context, server *harness.Server, _ *client.Client) error {
	bare, stopBare, err := o.startBare(ctx)
	if err != nil {
		return err
	}
	defer stopBare()
	return o.beside(ctx, server, []*harness.Server{server}, func(r rivals) error {
		for _, job := range o.writes() {
			contenders := []contender{r.etcd, r.protobuf, r.json}
			if job.Work == load.Create {
				contenders = append(contenders, bare)
			}
			standings, err := o.contest(ctx, job, contenders...)
			if err != nil {
				return err
			}
			if job.Clients == 1 {
				o.scoreFormats(describe(job), standings, 1)
				continue
			}
			o.scoreFormats(describe(job), standings, 2)
			o.scores.add(describe(job)+", the worse p99 to etcd's", max(standings[1].P99, standings[2].P99)/standings[0].P99, atMost(1))
		}
		_, err := o.contest(ctx, load.Job{Work: load.Create, Clients: slices.Max(o.clients), Connections: slices.Max(o.clients)}, r.etcd, r.protobuf, r.json)
		return err
	})
}

func (o options) benchCluster(ctx context.Context) (err error) {
	if err := os.Mkdir(o.path("cluster"), 0o700); err != nil {
		return err
	}
	cluster, err := harness.NewCluster(o.path("roost"), o.path("cluster"), slices.Repeat([]string{"127.0.0.1"}, 3))
	if err != nil {
		return err
	}
	defer func() {
		for _, server := range cluster.Servers {
			err = errors.Join(err, server.Stop())
		}
	}()
	if err := cluster.Start(ctx); err != nil {
		return err
	}
	writer, err := writerOf(ctx, cluster)
	if err != nil {
		return err
	}
	return o.beside(ctx, writer, cluster.Servers, func(r rivals) error {
		for _, job := range o.writes() {
			standings, err := o.contest(ctx, job, r.etcd, r.protobuf)
			if err != nil {
				return err
			}
			o.scores.add("Three servers: "+describe(job)+", to etcd", standings[1].Rate/standings[0].Rate, atLeast(1))
		}
		return nil
	})
}

func writerOf(ctx context.Context, cluster *harness.Cluster) (*harness.Server, error) {
	c, err := client.Connect(ctx, client.Config{NATSURL: cluster.Servers[0].NATSURL, HTTPURL: cluster.Servers[0].HTTPURL, Token: cluster.Servers[0].Token})
	if err != nil {
		return nil, err
	}
	defer c.Close()
	status, err := c.Status(ctx)
	for i, server := range cluster.Servers {
		if status.GetWriter() == fmt.Sprint("s", i) {
			return server, nil
		}
	}
	return nil, errors.Join(errors.New("the cluster names no writer"), err)
}

func (o options) writes() (jobs []load.Job) {
	for _, work := range []load.Work{load.Update, load.Create} {
		for _, clients := range o.clients {
			jobs = append(jobs, sharing(work, clients))
		}
	}
	return jobs
}

func sharing(work load.Work, clients int) load.Job {
	return load.Job{Work: work, Clients: clients, Connections: min(clients, sharedConnections)}
}

func describe(job load.Job) string {
	if job.Clients == 1 {
		return fmt.Sprintf("%s, 1 client", job.Work)
	}
	return fmt.Sprintf("%s, %d clients", job.Work, job.Clients)
}

// scoreFormats takes the standings of etcd, protobuf and JSON.
func (o options) scoreFormats(name string, standings []standing, ratio float64) {
	o.scores.add(name+", protobuf, to etcd", standings[1].Rate/standings[0].Rate, atLeast(ratio))
	o.scores.add(name+", JSON, to etcd", standings[2].Rate/standings[0].Rate, atLeast(ratio))
}
