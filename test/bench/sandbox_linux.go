package main

import (
	"bufio"
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"slices"

	"google.golang.org/protobuf/types/known/durationpb"

	"github.com/roost/roost/commands/client"
	"github.com/roost/roost/proto/kinds"
	v1 "github.com/roost/roost/proto/roost/v1"
	"github.com/roost/roost/proto/subjects"
	"github.com/roost/roost/test/internal/harness"
)

// benchSandboxes takes turns with a bare runsc, for a program that is small and one that holds 256 MiB.
func (o options) benchSandboxes(ctx context.Context) error {
	worker, err := harness.FreeAddr()
	if err != nil {
		return err
	}
	err = o.withSandboxes(ctx, "first-starts", func(ctx context.Context, server *harness.Server, c *client.Client, _ string) error {
		return o.compareFirstStarts(ctx, server, worker, c)
	}, "--listen", worker, "--spare-sandboxes=1")
	if err != nil {
		return err
	}
	return o.withSandboxes(ctx, "sandboxes", func(ctx context.Context, server *harness.Server, c *client.Client, runsc string) (err error) {
		for _, mib := range []int{0, 256} {
			if err != nil {
				break
			}
			done := make(chan error)
			go func() {
				runtime.LockOSThread() // for good, since it moves into the bare sandbox's network
				done <- o.compareWakes(ctx, server, worker, c, &bareSandbox{runsc: runsc, dir: o.path(fmt.Sprint("bare-", mib))}, mib)
			}()
			err = <-done
		}
		return err
	}, "--listen", worker, "--spare-sandboxes=1")
}

// withSandboxes runs a part that has a worker with gVisor, and the template "guest".
func (o options) withSandboxes(ctx context.Context, name string, run func(context.Context, *harness.Server, *client.Client, string) error, flags ...string) error {
	runsc, err := harness.FindRunsc(ctx, o.path("roost"))
	if err != nil && !harness.SandboxesRequired() {
		fmt.Printf("\nSandboxes are skipped: %v\n", err)
		return nil
	}
	if err := errors.Join(err, harness.Build(ctx, "test/internal/guest", o.path("guest"), false)); err != nil {
		return err
	}
	return o.withServer(ctx, name, o.onWorker(func(ctx context.Context, server *harness.Server, c *client.Client) error {
		_, err := c.CreateTemplate(ctx, "default", &v1.CreateTemplateRequest{Metadata: &v1.Metadata{Name: "guest"}, Wait: durationpb.New(harness.Timeout), Spec: &v1.TemplateSpec{
			Access: v1.TemplateSpec_PUBLIC, Resources: &v1.ResourceRequirements{Limits: &v1.Limits{Memory: "1Gi"}},
			Executable: &v1.ExecutableSpec{
				ExecutionType: v1.ExecutableSpec_SANDBOX, ExecutablePath: "/guest",
				Sandbox: &v1.Sandbox{Mounts: []*v1.Sandbox_Mount{{HostPath: o.path("guest"), Path: "/guest"}}},
			},
		}})
		if err != nil {
			return err
		}
		return run(ctx, server, c, runsc)
	}, append(flags, "--runsc", runsc)...))
}

func (o options) compareWakes(ctx context.Context, server *harness.Server, worker string, c *client.Client, bare *bareSandbox, mib int) (err error) {
	const wakesPerSandboxWake = 25 // which take that much longer
	name, wait, grow := fmt.Sprint("holds-", mib), durationpb.New(harness.Timeout), fmt.Sprint("/do/grow?arg=", mib)
	defer func() { err = errors.Join(err, bare.remove(ctx)) }()
	err = errors.Join(bare.start(ctx, o.path("guest")), bare.request(ctx, grow, ""),
		failure(c.CreateActor(ctx, "default", &v1.CreateActorRequest{Metadata: &v1.Metadata{Name: name}, Spec: &v1.ActorSpec{Template: "guest"}})),
		touch(ctx, server.RouterURL+grow, name), awaitWorkerMetric(ctx, server, worker, onePrestart), awaitWorkerMetric(ctx, server, worker, oneSpare))
	var thaws, bareThaws, wakes, bareWakes, suspends, bareSuspends latencies
	each := max(1, o.wakes/wakesPerSandboxWake)
	for i := 0; i < o.rounds*each && err == nil; i++ {
		first, second := 2*i+1, 2*i+2
		err = errors.Join(
			failure(c.PauseActor(ctx, "default", &v1.PauseActorRequest{Name: name, Wait: wait})),
			thaws.time(func() error { return count(ctx, server.RouterURL+"/do/add", name, first) }),
			suspends.time(func() error {
				return failure(c.SuspendActor(ctx, "default", &v1.SuspendActorRequest{Name: name, Wait: wait}))
			}),
			awaitCollector(ctx, c),
			wakes.time(func() error { return count(ctx, server.RouterURL+"/do/add", name, second) }),
			touch(ctx, server.RouterURL+"/do/sum", name), // so that all its pages are in before the other's turn
			awaitWorkerMetric(ctx, server, worker, oneSpare),
			bare.run(ctx, "pause", "bare"),
			bareThaws.time(func() error {
				return errors.Join(bare.run(ctx, "resume", "bare"), bare.request(ctx, "/do/add", fmt.Sprint(first)))
			}),
			bare.clearImage(),
			bareSuspends.time(func() error { return bare.run(ctx, "checkpoint", "--image-path", bare.image(), "bare") }),
			bare.run(ctx, "delete", "--force", "bare"), bare.readdress(),
			bareWakes.time(func() error {
				return errors.Join(bare.run(ctx, "restore", "--detach", "--image-path", bare.image(), "--bundle", bare.dir, "bare"), bare.request(ctx, "/do/add", fmt.Sprint(second)))
			}),
			bare.request(ctx, "/do/sum", ""))
	}
	if err != nil {
		return err
	}
	o.scores.add(fmt.Sprintf("Wake of a sandbox that holds %d MiB, p50, to a bare restore", mib), o.medianRatio(wakes, bareWakes, 50), atMost(1.1))
	printHeading(fmt.Sprintf("A sandbox that holds %d MiB, %d rounds of %d times each", mib, o.rounds, each))
	printComparison("request to reply, from PAUSED", thaws, "bare runsc resume to reply", bareThaws)
	printComparison("request to reply, from SUSPENDED", wakes, "bare runsc restore to reply", bareWakes)
	printComparison("suspend, until durable on the server", suspends, "bare runsc checkpoint, not synced", bareSuspends)
	return failure(c.DeleteActor(ctx, "default", &v1.DeleteActorRequest{Name: name, Wait: wait, Force: true}))
}

// awaitCollector keeps the erasing of an old snapshot out of the wake, as that of the old image is out of the bare one.
func awaitCollector(ctx context.Context, c *client.Client) error {
	return harness.Await("old snapshots to be erased", func() (bool, error) {
		var page v1.SnapshotList
		err := c.Query(ctx, "default", kinds.Snapshot, subjects.List, &v1.ListRequest{State: v1.Snapshot_DELETING.String()}, &page)
		return len(page.GetItems()) == 0, err
	})
}

const oneSpare, onePrestart = "roost_spare_sandboxes 1", "roost_prestarts 1"

// awaitWorkerMetric keeps what the worker makes ahead out of the next turn.
func awaitWorkerMetric(ctx context.Context, server *harness.Server, worker, line string) error {
	request, err := http.NewRequestWithContext(ctx, http.MethodGet, "http://"+worker+"/metrics", nil)
	if err != nil {
		return err
	}
	request.Header.Set("Authorization", "Bearer "+server.Token)
	return harness.Await(line, func() (bool, error) {
		response, err := http.DefaultClient.Do(request)
		if err != nil {
			return false, err
		}
		metrics, err := io.ReadAll(response.Body)
		return bytes.Contains(metrics, []byte("\n"+line+"\n")), errors.Join(err, response.Body.Close())
	})
}

func touch(ctx context.Context, url, actor string) error {
	request, err := http.NewRequestWithContext(ctx, http.MethodPost, url, nil)
	if err != nil {
		return err
	}
	request.Header.Set(subjects.HeaderActor, "default/"+actor)
	response, err := http.DefaultClient.Do(request)
	if err != nil {
		return err
	}
	return expect(response, "")
}

// bareSandbox is the same program under runsc alone: no limits, no checks, and a network that
// is made beforehand. Its methods need the thread that start was called on.
type bareSandbox struct {
	runsc, dir      string
	inside, outside harness.Namespace
}

func (b *bareSandbox) image() string { return filepath.Join(b.dir, "image") }

func (b *bareSandbox) start(ctx context.Context, guest string) (err error) {
	if b.inside, err = harness.EnterNewNamespace(); err != nil {
		return err
	}
	if b.outside, err = harness.EnterNewNamespace(); err != nil {
		return err
	}
	config := fmt.Sprintf(`{"ociVersion":"1.2.0","root":{"path":"root","readonly":true},
		"process":{"args":["/guest"],"cwd":"/data","env":["HOST=0.0.0.0","PORT=80"],"capabilities":{"effective":["CAP_NET_BIND_SERVICE"],"permitted":["CAP_NET_BIND_SERVICE"]}},
		"mounts":[{"destination":"/proc","type":"proc"},{"destination":"/tmp","type":"tmpfs"},{"destination":"/usr","type":"bind","source":"/usr","options":["ro"]},
			{"destination":"/guest","type":"bind","source":%q,"options":["ro"]},{"destination":"/data","type":"bind","source":%q,"options":["rw"]}],
		"linux":{"namespaces":[{"type":"pid"},{"type":"ipc"},{"type":"uts"},{"type":"mount"},{"type":"network","path":%q}]}}`,
		guest, filepath.Join(b.dir, "data"), b.inside.Path())
	err = errors.Join(os.MkdirAll(filepath.Join(b.dir, "root"), 0o755), os.Mkdir(filepath.Join(b.dir, "data"), 0o755),
		os.WriteFile(filepath.Join(b.dir, "config.json"), []byte(config), 0o600),
		b.inside.Cable(), b.readdress(), harness.Configure("eth0", "10.0.0.1/30"))
	if err != nil {
		return err
	}
	if err := b.run(ctx, "run", "--detach", "--bundle", b.dir, "bare"); err != nil {
		return err
	}
	return harness.Await("the bare sandbox to listen", func() (bool, error) { return b.request(ctx, "/do/born", "") == nil, nil })
}

// readdress gives back what runsc takes from the interface at each start.
func (b *bareSandbox) readdress() error {
	return errors.Join(b.inside.Enter(), harness.Configure("eth0", "10.0.0.2/30"), b.outside.Enter())
}

func (b *bareSandbox) clearImage() error {
	return errors.Join(os.RemoveAll(b.image()), os.Mkdir(b.image(), 0o700))
}

// run gives runsc a file, since a detached sandbox would keep a pipe open.
func (b *bareSandbox) run(ctx context.Context, args ...string) error {
	log, err := os.OpenFile(filepath.Join(b.dir, "log"), os.O_WRONLY|os.O_CREATE|os.O_APPEND, 0o600)
	if err != nil {
		return err
	}
	cmd := exec.CommandContext(ctx, b.runsc, slices.Concat([]string{"--root", filepath.Join(b.dir, "state"), "--ignore-cgroups", "--gofer-network-namespace=host"}, args)...)
	cmd.Stdout, cmd.Stderr = log, log
	if err := errors.Join(cmd.Run(), log.Close()); err != nil {
		said, _ := os.ReadFile(log.Name())
		return fmt.Errorf("runsc %s: %w: %s", args[0], err, said)
	}
	return nil
}

// request does without http.Client, which would dial on another thread.
func (b *bareSandbox) request(ctx context.Context, path, wanted string) error {
	conn, err := new(net.Dialer).DialContext(ctx, "tcp4", "10.0.0.2:80")
	if err != nil {
		return err
	}
	defer func() { _ = conn.Close() }()
	if _, err := fmt.Fprintf(conn, "POST %s HTTP/1.0\r\n\r\n", path); err != nil {
		return err
	}
	response, err := http.ReadResponse(bufio.NewReader(conn), nil)
	if err != nil {
		return err
	}
	return expect(response, wanted)
}

func (b *bareSandbox) remove(ctx context.Context) error {
	return errors.Join(b.run(context.WithoutCancel(ctx), "delete", "--force", "bare"), b.inside.Close(), b.outside.Close())
}
