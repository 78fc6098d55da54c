package faults_test

import (
	"context"
	"fmt"
	"math/rand/v2"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/roost/roost/commands/client"
	v1 "github.com/roost/roost/proto/roost/v1"
	"github.com/roost/roost/test/internal/harness"
)

const (
	serverCount, workerCount = 3, 2
	// workerLease is short for the rounds that wait it out, yet holds through an election on a busy machine.
	workerLease = "6s"
)

type server struct {
	*harness.Server
	*machine
	name string
	// own talks to this server alone, whatever has become of it.
	own *client.Client
	// silent is set while the last command that it was sent had no answer.
	silent atomic.Bool
}

type worker struct {
	*harness.Worker
	*machine
}

// world is the cluster under test.
type world struct {
	t       *testing.T
	random  *rand.Rand
	cluster *harness.Cluster
	servers []*server
	workers []*worker
	// load is that of the round under way.
	load *load
	// failovers has the time from each kill of the writer to the first command that was sent after it and accepted.
	failovers []time.Duration
}

func newWorld(t *testing.T, binary string, seed uint64) *world {
	t.Helper()
	makeNetwork(t)
	w, dir := &world{t: t, random: rand.New(rand.NewPCG(seed, 0))}, t.TempDir()
	var hosts []string
	for i := range serverCount {
		s := &server{machine: newMachine(t, i), name: fmt.Sprint("s", i)}
		s.addDisk(t, filepath.Join(dir, "disk"+s.name))
		w.servers, hosts = append(w.servers, s), append(hosts, s.host)
	}
	var err error
	w.cluster, err = harness.NewCluster(binary, dir, hosts, serverFlags...)
	must(t, err)
	for i, s := range w.servers {
		s.Server = w.cluster.Servers[i]
		// Its printed log stays off the disk that fails.
		s.Launch, s.LogPath, s.DataDir = s.launch, s.DataDir+".log", filepath.Join(s.mount, "data")
	}
	runsc, err := harness.FindRunsc(t.Context(), binary)
	must(t, err)
	for i := range workerCount {
		m, name := newMachine(t, serverCount+i), fmt.Sprint("w", i)
		inner := &harness.Worker{
			Server: w.cluster.Servers[0], Name: name, DataDir: filepath.Join(dir, name), Host: m.host,
			Flags: []string{"--allow-plaintext", "--runsc", runsc}, Env: []string{"ROOST_HTTP_URL=" + w.cluster.URLs(i, harness.HTTPURL)},
		}
		inner.Launch = m.launch
		w.workers = append(w.workers, &worker{inner, m})
	}
	t.Cleanup(w.end)
	w.startAll()
	for _, s := range w.servers {
		s.own = w.connect(client.Config{HTTPURL: s.HTTPURL})
	}
	return w
}

var serverFlags = []string{
	"--allow-plaintext", "--slots", "0", "--worker-lease", workerLease, "--crash-backoff", "50ms", "--failover-wait", "2s", "--log-patience", "15s",
	// The stream is trimmed all the while, so servers that come back need the archive.
	"--archive-after", "4s", "--archive-interval", "2s",
}

func (w *world) startAll() {
	w.t.Helper()
	must(w.t, w.cluster.Start(w.t.Context()))
	for _, each := range w.workers {
		if !each.Running() {
			must(w.t, each.Start(w.t.Context()))
		}
	}
}

func (w *world) end() {
	check := func(name, log string, err error) {
		if err != nil || strings.Contains(log, "DATA RACE") || strings.Contains(log, "panic") {
			w.t.Errorf("%s at the end: %v", name, err)
		}
		if w.t.Failed() {
			const most = 40 << 10
			w.t.Logf("the end of the log of %s:\n%s", name, log[max(0, len(log)-most):])
		}
		if *keepLogs != "" {
			must(w.t, os.WriteFile(filepath.Join(*keepLogs, name+".log"), []byte(log), 0o600))
		}
	}
	for _, each := range w.workers {
		err := each.Stop()
		check(each.Name, each.Log(), err)
	}
	for _, s := range w.servers {
		err := s.Stop()
		check(s.name, s.Log(), err)
	}
}

func (w *world) connect(config client.Config) *client.Client {
	w.t.Helper()
	config.Token, config.Timeout = w.servers[0].Token, 2*harness.Timeout
	c, err := client.Connect(w.t.Context(), config)
	must(w.t, err)
	w.t.Cleanup(c.Close)
	return c
}

// roaming returns a client that knows all servers. Every other one uses NATS.
func (w *world) roaming(number int) *client.Client {
	w.t.Helper()
	config := client.Config{HTTPURL: w.cluster.URLs(number, harness.HTTPURL)}
	if number%2 == 0 {
		config.NATSURL = w.cluster.URLs(number, harness.NATSURL)
	}
	return w.connect(config)
}

// status is nil if the server does not answer.
func (s *server) status(ctx context.Context) *v1.Status {
	ctx, cancel := context.WithTimeout(ctx, time.Second)
	defer cancel()
	status, _ := s.own.Status(ctx)
	return status
}

// agree waits until some servers all name the same one of themselves as the writer.
func (w *world) agree(servers []*server) (writer *server) {
	w.t.Helper()
	w.await("the servers to agree on a writer", func() bool {
		name := servers[0].status(w.t.Context()).GetWriter()
		i := slices.IndexFunc(servers, func(s *server) bool { return s.name == name })
		if i >= 0 {
			writer = servers[i]
		}
		return i >= 0 && !slices.ContainsFunc(servers[1:], func(s *server) bool { return s.status(w.t.Context()).GetWriter() != name })
	})
	return writer
}

func (w *world) others(than *server) []*server {
	return slices.DeleteFunc(slices.Clone(w.servers), func(s *server) bool { return s == than })
}

// awaitWhole waits until every server has the log, and every worker is back. So no fault comes on top of the last.
func (w *world) awaitWhole() {
	w.t.Helper()
	position := w.agree(w.servers).status(w.t.Context())
	goal := uint64(0)
	for _, s := range position.GetServers() {
		goal = max(goal, s.GetPosition())
	}
	w.await("the cluster to be whole", func() bool {
		status := w.servers[0].status(w.t.Context())
		return len(status.GetWorkers()) == workerCount &&
			!slices.ContainsFunc(status.GetWorkers(), func(l *v1.WorkerLoad) bool { return l.GetState() != v1.Worker_ACTIVE.String() || l.GetUnreachable() }) &&
			!slices.ContainsFunc(status.GetServers(), func(s *v1.ServerStatus) bool {
				return s.GetRole() == v1.ServerStatus_UNREACHABLE || s.GetDiskLow() || s.GetPosition() < goal || s.GetCatchingUp()
			})
	})
}

func (w *world) await(what string, done func() bool) {
	w.t.Helper()
	must(w.t, harness.Await(what, func() (bool, error) {
		if done() {
			return true, nil
		}
		time.Sleep(pace) // the machine's few cores are for the cluster
		return false, nil
	}))
}

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}
