package browser_test

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"testing"
)

// server is a `roost serve` on loopback, which keeps its HTTP port from one start to the next.
type server struct {
	t          *testing.T
	dir, token string
	flags      []string
	process    *exec.Cmd

	HTTPURL   string `json:"httpUrl"`
	RouterURL string `json:"routerUrl"`
}

// serve skips the test if there is no browser.
func serve(t *testing.T, flags ...string) *server {
	t.Helper()
	if chromium == "" {
		t.Skip("there is no chromium on PATH; install it, or set CHROMIUM")
	}
	s := &server{t: t, dir: filepath.Join(t.TempDir(), "data"), token: "the-admins-token", flags: flags, HTTPURL: "http://127.0.0.1:0"}
	t.Cleanup(func() {
		if err := s.stop(); err != nil || t.Failed() {
			log, _ := os.ReadFile(s.dir + ".log")
			t.Errorf("at the end: %v\nthe server's log:\n%s", err, log)
		}
	})
	s.start()
	return s
}

func (s *server) command(token string, args ...string) *exec.Cmd {
	cmd := exec.CommandContext(context.WithoutCancel(s.t.Context()), program("roost"), args...)
	cmd.Env = append(slices.DeleteFunc(os.Environ(), func(entry string) bool { return strings.HasPrefix(entry, "ROOST_") }), "ROOST_DATA_DIR="+s.dir, "ROOST_TOKEN="+token)
	return cmd
}

func (s *server) start() {
	s.t.Helper()
	const anyPort = "127.0.0.1:0"
	log, err := os.Create(s.dir + ".log")
	must(s.t, err)
	s.process = s.command(s.token, append([]string{"serve", "--nats-addr", anyPort, "--router-addr", anyPort, "--http-addr", strings.TrimPrefix(s.HTTPURL, "http://")}, s.flags...)...)
	s.process.Stderr = log
	must(s.t, errors.Join(s.process.Start(), log.Close()))
	equal(s.t, true, eventually(func() bool {
		announced, err := os.ReadFile(filepath.Join(s.dir, "server.json"))
		return err == nil && json.Unmarshal(announced, s) == nil
	}))
}

func (s *server) stop() error {
	if s.process.Process == nil || s.process.ProcessState != nil {
		return nil
	}
	_ = s.process.Process.Signal(syscall.SIGCONT) // it may have been frozen
	return errors.Join(s.process.Process.Signal(syscall.SIGTERM), s.process.Wait())
}

func (s *server) roostAs(token string, args ...string) string {
	s.t.Helper()
	var complaints strings.Builder
	cmd := s.command(token, args...)
	cmd.Stderr = &complaints
	output, err := cmd.Output()
	if err != nil {
		s.t.Fatalf("roost %s: %v\n%s", args, err, &complaints)
	}
	return strings.TrimSpace(string(output))
}

func (s *server) roost(args ...string) string {
	s.t.Helper()
	return s.roostAs(s.token, args...)
}

func (s *server) post(url, body string, header http.Header) (string, error) {
	request, err := http.NewRequestWithContext(s.t.Context(), http.MethodPost, url, strings.NewReader(body))
	if err != nil {
		return "", err
	}
	request.Header = header
	reply, err := http.DefaultClient.Do(request)
	if err != nil {
		return "", err
	}
	text, err := io.ReadAll(reply.Body)
	if reply.StatusCode != http.StatusOK {
		err = fmt.Errorf("%s: %s", url, text)
	}
	return strings.TrimSpace(string(text)), errors.Join(err, reply.Body.Close())
}

// send takes a command such as "default/actor/create".
func (s *server) send(command, body string, args ...any) error {
	_, err := s.post(s.HTTPURL+"/v1/commands/"+command, fmt.Sprintf(body, args...), http.Header{"Authorization": {"Bearer " + s.token}})
	return err
}

func (s *server) do(command, body string, args ...any) {
	s.t.Helper()
	must(s.t, s.send(command, body, args...))
}

// count has a counter of the default tenant add one.
func (s *server) count(actor string) string {
	s.t.Helper()
	count, err := s.post(s.RouterURL, "", http.Header{"Roost-Actor": {"default/" + actor}, "Roost-Token": {s.token}})
	must(s.t, err)
	return count
}

// markup would add an element to a page that took it for more than text.
const markup = `<img src=x onerror=alert(1)>`

// template makes "counter", whose program first prints markup.
func (s *server) template(tenant string) {
	s.t.Helper()
	s.roost("-t", tenant, "template", "create", "counter", "--", "sh", "-c", `printf '\033[1m%s\033[0m\n' "$0"; exec "$1"`, markup, program("counter"))
}

func (s *server) actor(tenant, name string) {
	s.t.Helper()
	s.do(tenant+"/actor/create", `{"metadata":{"name":%q},"spec":{"template":"counter"}}`, name)
}
