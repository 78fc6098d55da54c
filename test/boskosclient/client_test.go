// Package boskosclient_test runs Boskos's own client against the real binary. It is a module
// of its own, since that client brings Kubernetes libraries with it.
package boskosclient_test

import (
	"bufio"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"testing"
	"time"

	"sigs.k8s.io/boskos/client"
	"sigs.k8s.io/boskos/common"
)

const config = `
resources:
- {type: project, names: [p1, p2]}
- {type: cluster, max-count: 1, lifespan: 1h}
`

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func equal[T comparable](t *testing.T, got, want T) {
	t.Helper()
	if got != want {
		t.Fatalf("got %v, want %v", got, want)
	}
}

// serve returns the URL of the Boskos API, and the file with its password.
func serve(t *testing.T) (url, password string) {
	t.Helper()
	dir := t.TempDir()
	binary, configFile, password := filepath.Join(dir, "roost"), filepath.Join(dir, "config.yaml"), filepath.Join(dir, "password")
	if output, err := exec.CommandContext(t.Context(), "go", "build", "-C", "../..", "-o", binary, "./cmd/roost").CombinedOutput(); err != nil {
		t.Fatalf("%v\n%s", err, output)
	}
	must(t, errors.Join(os.WriteFile(configFile, []byte(config), 0o600), os.WriteFile(password, []byte("s3cret\n"), 0o600)))

	const anyPort = "127.0.0.1:0"
	server := exec.CommandContext(context.WithoutCancel(t.Context()), binary, "serve", "--data-dir", filepath.Join(dir, "data"),
		"--nats-addr", anyPort, "--http-addr", anyPort, "--router-addr", anyPort, "--boskos-addr", anyPort,
		"--boskos-config", configFile, "--boskos-password-file", password, "--log-format", "json")
	server.Env = slices.DeleteFunc(os.Environ(), func(entry string) bool { return strings.HasPrefix(entry, "ROOST_") })
	log, err := server.StderrPipe()
	must(t, err)
	must(t, server.Start())
	t.Cleanup(func() {
		_ = server.Process.Signal(syscall.SIGTERM) // Wait says if it had ended
		_, err := io.Copy(io.Discard, log)
		must(t, errors.Join(err, server.Wait()))
	})
	for lines := bufio.NewScanner(log); lines.Scan(); {
		var entry struct{ Msg, URL string }
		if t.Log(lines.Text()); json.Unmarshal(lines.Bytes(), &entry) == nil && entry.Msg == "serving Boskos clients" {
			return entry.URL, password
		}
	}
	t.Fatal("the server ended before it was ready")
	return "", ""
}

func TestTheOfficialClient(t *testing.T) {
	client.SleepFunc = func(time.Duration) {} // it retries every refusal
	url, password := serve(t)
	as := func(owner string) *client.Client {
		c, err := client.NewClient(owner, url, "user", password)
		must(t, err)
		c.DistinguishNotFoundVsTypeNotFound = true
		return c
	}
	alice, bob := as("alice"), as("bob")
	counts := func() string {
		metric, err := bob.Metric("project")
		must(t, err)
		return fmt.Sprint(metric.Current, metric.Owners)
	}

	first, err := alice.Acquire("project", common.Free, common.Busy)
	must(t, err)
	equal(t, first.Name+" "+first.Type+" "+first.State+" "+first.Owner, "p1 project busy alice")
	must(t, alice.UpdateOne("p1", common.Busy, common.UserDataFromMap(common.UserDataMap{"zone": "a"})))
	must(t, alice.SyncAll())
	must(t, alice.UpdateAll(common.Busy))
	equal(t, counts(), "map[busy:1 free:1] map[:1 alice:1]")
	equal(t, bob.Release("p1", common.Dirty) != nil, true)
	equal(t, alice.Update("p1", common.Cleaning, nil) != nil, true)

	_, err = bob.Acquire("project", common.Dirty, common.Cleaning)
	equal(t, err, client.ErrNotFound)
	_, err = bob.Acquire("no such type", common.Free, common.Busy)
	equal(t, err, client.ErrTypeNotFound)
	_, err = bob.AcquireByState(common.Free, common.Busy, []string{"p1", "p2"})
	equal(t, err, client.ErrNotFound)

	must(t, alice.ReleaseOne("p1", common.Free))
	both, err := bob.AcquireByState(common.Free, common.Busy, []string{"p1", "p2"})
	must(t, err)
	equal(t, both[0].Name+" "+both[1].Name+" "+both[1].UserData.ToMap()["zone"], "p2 p1 a")
	reaped, err := alice.Reset("project", common.Busy, 0, common.Dirty)
	must(t, err)
	equal(t, fmt.Sprint(reaped), "map[p1:bob p2:bob]")
	equal(t, counts(), "map[dirty:2] map[:2]")

	// The first poll makes the pool grow, and the second gets the item.
	alice.DistinguishNotFoundVsTypeNotFound = false
	ctx, cancel := context.WithTimeout(t.Context(), 90*time.Second)
	defer cancel()
	cluster, err := alice.AcquireWait(ctx, "cluster", common.Free, common.Busy)
	must(t, err)
	must(t, alice.ReleaseAll(common.Free))
	again, err := bob.AcquireWait(ctx, "cluster", common.Free, common.Busy)
	must(t, err)
	equal(t, again.Name, cluster.Name)
	equal(t, again.ExpirationDate.After(again.LastUpdate), true)

	stranger, err := client.NewClient("eve", url, "", "")
	must(t, err)
	_, err = stranger.Acquire("project", common.Dirty, common.Cleaning)
	equal(t, err != nil, true)
	equal(t, counts(), "map[dirty:2] map[:2]")
}
