package main

import (
	"context"
	"errors"
	"fmt"
	"path/filepath"
	"slices"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/roost/roost/commands/client"
	v1 "github.com/roost/roost/proto/roost/v1"
	"github.com/roost/roost/test/internal/harness"
)

const (
	soakSamples = 120
	// shortestJudged is the soak whose first quarter outlasts all that the flags below leave to fill.
	shortestJudged = 8 * time.Minute
	mebibyte       = 1 << 20
)

// What fills up to a bound gets a low one, so that it is full before the early samples are taken.
var (
	soakServerFlags = []string{"--receipt-ttl=30s", "--change-window=10000", "--change-stream-size=10000", "--executable-ttl=10s", "--sweep-interval=30s", "--cache-size=64Ki"}
	soakWorkerFlags = []string{"--cache-size=64Ki"}
)

// A level is something that must stay flat. Growth is how far its late median may be above its early one.
type level struct {
	name    string
	growth  float64
	samples []float64
}

// medians are those of the second quarter of the samples, and of the last.
func (l level) medians() (early, late float64) {
	quarter := len(l.samples) / 4
	return middle(l.samples[quarter : 2*quarter]), middle(l.samples[3*quarter:])
}

type levels []level

func (all *levels) note(name string, value, growth float64) {
	i := slices.IndexFunc(*all, func(l level) bool { return l.name == name })
	if i < 0 {
		i, *all = len(*all), append(*all, level{name: name, growth: growth})
	}
	(*all)[i].samples = append((*all)[i].samples, value)
}

func (all levels) grown() (err error) {
	for _, l := range all {
		if early, late := l.medians(); late-early > l.growth {
			err = errors.Join(err, fmt.Errorf("%s grew from %.1f to %.1f, by more than %g", l.name, early, late, l.growth))
		}
	}
	return err
}

func (o options) benchSoak(ctx context.Context) (err error) {
	if o.soak == 0 {
		return nil
	}
	server := &harness.Server{Binary: o.path("roost"), DataDir: o.path("soak"), Flags: soakServerFlags}
	worker := &harness.Worker{Server: server, Name: "w", DataDir: o.path("soak-worker"), Flags: soakWorkerFlags}
	defer func() { err = errors.Join(err, worker.Stop(), server.Stop()) }()
	if err := server.Start(ctx); err != nil {
		return err
	}
	c, err := client.Connect(ctx, client.Config{NATSURL: server.NATSURL, HTTPURL: server.HTTPURL, Token: server.Token})
	if err != nil {
		return err
	}
	defer c.Close()
	mix := &mixedLoad{options: o, server: server, c: c}
	if err := errors.Join(errorOf(c.DrainWorker(ctx, &v1.DrainWorkerRequest{Name: "local"})), worker.Start(ctx), mix.prepare(ctx)); err != nil {
		return err
	}

	fmt.Printf("\nA mixed load for %s\n", o.soak)
	var all levels
	group, running := errgroup.WithContext(ctx)
	sampled := make(chan struct{})
	mix.start(running, group, sampled)
	group.Go(func() (err error) {
		defer close(sampled)
		for n, tick := 0, time.Tick(o.soak/soakSamples); n < soakSamples && err == nil; n++ {
			select {
			case <-running.Done():
				return running.Err()
			case <-tick:
				err = all.sample(running, server, worker)
			}
		}
		return err
	})
	if err := group.Wait(); err != nil {
		return err
	}
	mix.print()
	fmt.Printf("%-52s %9s %9s %9s\n", "medians of the second quarter and the last", "early", "late", "may grow")
	for _, l := range all {
		early, late := l.medians()
		fmt.Printf("%-52s %9.1f %9.1f %9g\n", l.name, early, late, l.growth)
	}
	if o.soak < shortestJudged {
		fmt.Printf("Growth is not judged in a soak of less than %s.\n", shortestJudged)
		return nil
	}
	return all.grown()
}

func (all *levels) sample(ctx context.Context, server *harness.Server, worker *harness.Worker) error {
	buffers, buffersErr := blockBuffers(ctx, server)
	ofServer, serverErr := scrape(ctx, server.HTTPURL, server.Token)
	ofWorker, workerErr := scrape(ctx, "http://"+worker.Addr, server.Token)
	if err := errors.Join(buffersErr, serverErr, workerErr); err != nil {
		return err
	}
	// Pebble's cache fills for as long as history grows, up to a bound that a soak does not reach.
	cached := ofServer.get("roost_views_memory_bytes")
	all.note("server: live heap less cache and buffers, MiB", (ofServer.get("go_gc_heap_live_bytes")-cached-buffers)/mebibyte, 4)
	all.note("server: JetStream's buffers, MiB", buffers/mebibyte, 16)
	all.note("server: resident, MiB", ofServer.get("process_resident_memory_bytes")/mebibyte, 64)
	all.note("server: goroutines", ofServer.get("go_goroutines"), 20)
	all.note("server: descriptors", ofServer.get("process_open_fds"), 20)
	all.note("server: objects but operations, which are history", ofServer.get("roost_objects")-ofServer.get(`roost_objects{kind="operation"`), 20)
	all.note("worker: live heap, MiB", ofWorker.get("go_gc_heap_live_bytes")/mebibyte, 1)
	all.note("worker: resident, MiB", ofWorker.get("process_resident_memory_bytes")/mebibyte, 8)
	all.note("worker: goroutines", ofWorker.get("go_goroutines"), 20)
	all.note("worker: descriptors", ofWorker.get("process_open_fds"), 20)

	views, changes := diskUse(filepath.Join(server.DataDir, "views")), diskUse(filepath.Join(server.DataDir, "nats", "jetstream", "ADMIN"))
	rest, workers := diskUse(server.DataDir, "views", "nats", "_log"), diskUse(worker.DataDir)
	// Rows that are gone keep their room until a compaction, and changes until their block of 8 MiB is empty.
	all.note("server: views less history, MiB", (views.bytes-ofServer.get("roost_views_history_bytes"))/mebibyte, 48)
	all.note("server: change stream, MiB", changes.bytes/mebibyte, 8)
	all.note("server: all else but the log, MiB", rest.bytes/mebibyte, 0.25)
	all.note("server: its files and folders", rest.entries, 100)
	all.note("worker: disk, MiB", workers.bytes/mebibyte, 0.25)
	all.note("worker: its files and folders", workers.entries, 100)
	return errors.Join(ofServer.missing, ofWorker.missing)
}
