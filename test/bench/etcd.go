package main

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"

	"github.com/roost/roost/test/bench/internal/load"
	"github.com/roost/roost/test/internal/harness"
)

// etcdPeer is a filled etcd with its defaults, and the process that puts load on it.
type etcdPeer struct {
	processes []*exec.Cmd
	members   []int
	jobs      *json.Encoder
	rounds    *json.Decoder
}

// buildEtcd works in the peer's own module, which lies beside this package's source.
func (o options) buildEtcd(ctx context.Context) error {
	if _, err := os.Stat(o.path("etcd")); err == nil {
		return nil
	}
	root, err := exec.CommandContext(ctx, "go", "env", "GOMOD").Output()
	if err != nil {
		return err
	}
	build := exec.CommandContext(ctx, "go", "build", "-o", o.path("etcd"), ".")
	build.Dir, build.Env = filepath.Join(filepath.Dir(string(root)), "test", "bench", "etcd"), append(os.Environ(), "CGO_ENABLED=0")
	if output, err := build.CombinedOutput(); err != nil {
		return fmt.Errorf("build etcd: %w\n%s", err, output)
	}
	return nil
}

// startEtcd returns a peer to stop, even with an error.
func (o options) startEtcd(ctx context.Context, members, valueBytes int) (*etcdPeer, error) {
	e, setup := new(etcdPeer), load.Setup{Keys: o.keys, ValueBytes: valueBytes}
	dir, err := os.MkdirTemp(o.scratch, "etcd")
	err = errors.Join(err, o.buildEtcd(ctx))
	var entries []string
	for i := range members {
		client, clientErr := harness.FreeAddr()
		peer, peerErr := harness.FreeAddr()
		setup.Endpoints, entries, err = append(setup.Endpoints, "http://"+client), append(entries, fmt.Sprintf("m%d=http://%s", i, peer)), errors.Join(err, clientErr, peerErr)
	}
	for i := 0; i < members && err == nil; i++ {
		name, peer, _ := strings.Cut(entries[i], "=")
		member := exec.CommandContext(ctx, o.path("etcd"), "member", "--name", name, "--data-dir", filepath.Join(dir, name), "--log-level", "fatal",
			"--listen-client-urls", setup.Endpoints[i], "--advertise-client-urls", setup.Endpoints[i],
			"--listen-peer-urls", peer, "--initial-advertise-peer-urls", peer, "--initial-cluster", strings.Join(entries, ","))
		if err = e.start(member); err == nil {
			e.members = append(e.members, member.Process.Pid)
		}
	}
	if err != nil {
		return e, err
	}
	driver := exec.CommandContext(ctx, o.path("etcd"))
	in, inErr := driver.StdinPipe()
	out, outErr := driver.StdoutPipe()
	if err := errors.Join(inErr, outErr, e.start(driver)); err != nil {
		return e, err
	}
	e.jobs, e.rounds = json.NewEncoder(in), json.NewDecoder(out)
	if err := errors.Join(e.jobs.Encode(setup), e.rounds.Decode(new(load.Round))); err != nil {
		return e, fmt.Errorf("fill etcd: %w", err)
	}
	return e, nil
}

func (e *etcdPeer) start(process *exec.Cmd) error {
	process.Stderr = os.Stderr
	err := process.Start()
	if err == nil {
		e.processes = append(e.processes, process)
	}
	return err
}

func (e *etcdPeer) stop() {
	for _, process := range e.processes {
		_ = process.Process.Kill() // its data is thrown away
		_ = process.Wait()
	}
}

func (e *etcdPeer) contender() contender {
	return contender{name: "etcd", pids: e.members, run: func(_ context.Context, job load.Job) (round load.Round, _ error) {
		if err := errors.Join(e.jobs.Encode(job), e.rounds.Decode(&round)); err != nil {
			return round, fmt.Errorf("etcd's driver has ended: %w", err)
		}
		return round, nil
	}}
}
