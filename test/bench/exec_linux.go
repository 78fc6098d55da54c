package main

import (
	"context"
	"errors"
	"os"
	"path/filepath"
	"runtime"

	"github.com/roost/roost/commands/client"
	v1 "github.com/roost/roost/proto/roost/v1"
	"github.com/roost/roost/test/internal/harness"
)

func (o options) benchSandboxExec(ctx context.Context) error {
	return o.withSandboxes(ctx, "exec-in-a-sandbox", func(ctx context.Context, server *harness.Server, c *client.Client, runsc string) (err error) {
		if _, err := c.CreateActor(ctx, "default", &v1.CreateActorRequest{Metadata: &v1.Metadata{Name: "a"}, Spec: &v1.ActorSpec{Template: "guest"}}); err != nil {
			return err
		}
		bare := &bareSandbox{runsc: runsc, dir: o.path("bare-exec")}
		defer func() { err = errors.Join(err, bare.remove(ctx)) }()
		started := make(chan error)
		go func() {
			runtime.LockOSThread() // for good, since it moves into the bare sandbox's network
			started <- errors.Join(bare.linkLibraries(), bare.start(ctx, o.path("guest")))
		}()
		if err := <-started; err != nil {
			return err
		}
		const execsPerSandboxExec = 2 // which take that much longer
		return compareExec(ctx, server, "a sandbox on another worker", "a", max(1, o.wakes/execsPerSandboxExec), "bare runsc exec", func() error {
			return bare.run(ctx, "exec", "bare", "/usr/bin/true")
		})
	})
}

// linkLibraries lets the programs in /usr find their loader.
func (b *bareSandbox) linkLibraries() error {
	root := filepath.Join(b.dir, "root")
	return errors.Join(os.MkdirAll(root, 0o755), os.Symlink("usr/lib", filepath.Join(root, "lib")), os.Symlink("usr/lib64", filepath.Join(root, "lib64")))
}
