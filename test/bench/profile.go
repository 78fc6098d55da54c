package main

import (
	"context"
	"errors"
	"fmt"
	"math"
	"os"
	"path/filepath"

	"golang.org/x/sync/errgroup"

	"github.com/roost/roost/test/bench/internal/load"
	"github.com/roost/roost/test/internal/harness"
)

// profile gives a contender one more round, which does not count, and keeps its server's CPU profile if that is asked for.
func (o options) profile(ctx context.Context, c contender, job load.Job) error {
	if o.profiles == "" || c.server == nil {
		return nil
	}
	var both errgroup.Group
	both.Go(func() error {
		_, err := c.run(ctx, job)
		return err
	})
	both.Go(func() error {
		name := fmt.Sprintf("%s, %s, %d connections, %s.pprof", filepath.Base(c.server.DataDir), describe(job), job.Connections, c.name)
		return saveProfile(ctx, c.server, math.Ceil(job.Duration.Seconds()), filepath.Join(o.profiles, name))
	})
	err := both.Wait()
	o.rest(c.pids)
	return err
}

func saveProfile(ctx context.Context, server *harness.Server, seconds float64, path string) error {
	profile, err := fetch(ctx, fmt.Sprint(server.HTTPURL, "/debug/pprof/profile?seconds=", seconds), server.Token)
	if err != nil {
		return err
	}
	return errors.Join(os.MkdirAll(filepath.Dir(path), 0o750), os.WriteFile(path, profile, 0o600))
}
