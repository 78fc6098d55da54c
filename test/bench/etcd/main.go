// Command etcd is the benchmark's peer. With "member" and etcd's flags it is an etcd server. Without arguments it
// drives one: it reads a load.Setup and then load.Jobs, as JSON, and answers each with a load.Round.
// It has a module of its own, which keeps etcd's dependencies out of Roost's.
package main

import (
	"context"
	"encoding/json"
	"errors"
	"io"
	"log"
	"os"

	"go.etcd.io/etcd/server/v3/etcdmain"

	"github.com/roost/roost/test/bench/internal/load"
)

func main() {
	if len(os.Args) > 1 && os.Args[1] == "member" {
		etcdmain.Main(os.Args[1:])
	} else if err := drive(context.Background(), json.NewDecoder(os.Stdin), json.NewEncoder(os.Stdout)); !errors.Is(err, io.EOF) {
		log.Fatal(err)
	}
}

func drive(ctx context.Context, in *json.Decoder, out *json.Encoder) error {
	var setup load.Setup
	if err := in.Decode(&setup); err != nil {
		return err
	}
	d, err := newDriver(ctx, setup)
	if err != nil {
		return err
	}
	for round := (load.Round{Done: setup.Keys}); ; {
		var job load.Job
		if err := errors.Join(out.Encode(round), in.Decode(&job)); err != nil {
			return err
		}
		if round, err = d.run(ctx, job); err != nil {
			return err
		}
	}
}
