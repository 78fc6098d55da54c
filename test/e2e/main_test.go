// Package e2e_test drives the real binary. Apart from the tests of the CLI and the
// Go client, it uses only a stock NATS client and plain HTTP.
package e2e_test

import (
	"context"
	"encoding/json"
	"errors"
	"flag"
	"fmt"
	"io"
	"log"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/nats-io/nats.go"

	"github.com/roost/roost/test/internal/harness"
)

var (
	crashes = flag.Int("crashes", 2, "how often the kill tests kill the server")
	bin     string
)

// builtVariable hands the binaries to a test that runs in a process of its own.
const builtVariable = "E2E_BUILT"

const testsPerCPU = 3

func TestMain(m *testing.M) {
	if bin = os.Getenv(builtVariable); bin != "" {
		m.Run()
		return
	}
	var err error
	if bin, err = os.MkdirTemp("", "roost-e2e"); err != nil {
		log.Fatal(err)
	}
	race := harness.UnderRace()
	if !race {
		// Most tests wait more than they work. The command line, which is parsed next, can say otherwise.
		_ = flag.Set("test.parallel", fmt.Sprint(testsPerCPU*runtime.GOMAXPROCS(0))) // it is a number
	}
	flag.Parse()
	if testing.Short() && flag.Lookup("test.run").Value.String() == "" {
		_ = flag.Set("test.run", "^("+strings.Join(coreTests, "|")+")$") // it is any text
	}
	ctx := context.Background()
	err = errors.Join(
		harness.Build(ctx, "cmd/roost", program("roost"), race, harness.QuickLink),
		harness.Build(ctx, "docs/examples/counter", program("roost-counter"), false, harness.QuickLink),
		harness.Build(ctx, "test/internal/guest", program("guest"), false, harness.QuickLink))
	if err == nil {
		m.Run()
	}
	if err := errors.Join(err, os.RemoveAll(bin)); err != nil {
		log.Fatal(err)
	}
}

func program(name string) string { return filepath.Join(bin, name) }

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

func contains(t *testing.T, text string, parts ...string) {
	t.Helper()
	for _, part := range parts {
		if !strings.Contains(text, part) {
			t.Fatalf("%q is not in:\n%s", part, text)
		}
	}
}

func await(t *testing.T, what string, done func() bool) {
	t.Helper()
	must(t, harness.Await(what, func() (bool, error) { return done(), nil }))
}

// doc is JSON, read without the product's own types.
type doc string

// at returns the value at a path such as "items.0.metadata.name": a string without
// its quotes, other values as JSON, and "" for none.
func (d doc) at(path string) string {
	raw := json.RawMessage(d)
	for key := range strings.SplitSeq(path, ".") {
		var fields map[string]json.RawMessage
		var items []json.RawMessage
		if index, err := strconv.Atoi(key); err == nil && json.Unmarshal(raw, &items) == nil && index < len(items) {
			raw = items[index]
		} else {
			_ = json.Unmarshal(raw, &fields) // then there is no such field
			raw = fields[key]
		}
	}
	var text string
	if json.Unmarshal(raw, &text) == nil {
		return text
	}
	return string(raw)
}

// each returns the value at a path in each of the doc's items.
func (d doc) each(path string) (values []string) {
	var items []json.RawMessage
	_ = json.Unmarshal([]byte(d.at("items")), &items) // then there are none
	for _, item := range items {
		values = append(values, doc(item).at(path))
	}
	return values
}

func (d doc) number(path string) int {
	number, _ := strconv.Atoi(d.at(path))
	return number
}

type server struct {
	*harness.Server
	t    *testing.T
	conn *nats.Conn
}

// newServer returns a server that is not started. It is stopped, and its log
// checked, when the test ends.
func newServer(t *testing.T, flags ...string) *server {
	t.Helper()
	s := &server{t: t, Server: &harness.Server{Binary: program("roost"), DataDir: filepath.Join(t.TempDir(), "data dir"), Flags: flags}}
	t.Cleanup(func() {
		if err := s.Stop(); err != nil || t.Failed() || strings.Contains(s.Log(), "DATA RACE") || strings.Contains(s.Log(), "panic") {
			t.Errorf("at the end: %v\nthe server's log:\n%s", err, s.Log())
		}
	})
	return s
}

func serve(t *testing.T, flags ...string) *server {
	t.Helper()
	t.Parallel()
	s := newServer(t, flags...)
	s.start()
	return s
}

func (s *server) start() {
	s.t.Helper()
	must(s.t, s.Start(s.t.Context()))
	s.conn = s.connect()
}

func (s *server) stop() {
	s.t.Helper()
	must(s.t, s.Stop())
}

func (s *server) connect(options ...nats.Option) *nats.Conn {
	s.t.Helper()
	conn, err := nats.Connect(s.NATSURL, append([]nats.Option{nats.Token(s.Token), nats.NoReconnect(), nats.Timeout(harness.Timeout)}, options...)...)
	must(s.t, err)
	s.t.Cleanup(conn.Close)
	return conn
}

func (s *server) request(subject, body string) doc {
	s.t.Helper()
	reply, err := s.conn.Request(subject, []byte(body), harness.Timeout)
	must(s.t, err)
	return doc(reply.Data)
}

// do sends a command that must succeed.
func (s *server) do(subject, body string) doc {
	s.t.Helper()
	reply := s.request("roost.cmd."+subject, body)
	if reply.at("error") != "" {
		s.t.Fatalf("%s %s: %s", subject, body, reply)
	}
	return reply
}

// actorVerb sends a verb for an actor of the default tenant, and waits for its outcome.
func (s *server) actorVerb(verb, name string) doc {
	s.t.Helper()
	return s.request("roost.cmd.default.actor."+verb, `{"name":"`+name+`","wait":"80s"}`)
}

// template makes a PUBLIC template in the default tenant. More is further fields of its spec.
func (s *server) template(name, more, executable string) {
	s.t.Helper()
	s.do("default.template.create", fmt.Sprintf(`{"metadata":{"name":%q},"spec":{"access":"PUBLIC",%s"executable":%s}}`, name, more, executable))
}

func createBody(name, template string) string {
	return fmt.Sprintf(`{"metadata":{"name":%q},"spec":{"template":%q}}`, name, template)
}

// actor makes an actor, and a template of the same name.
func (s *server) actor(name, more string, command ...string) {
	s.t.Helper()
	s.actorOf(name, more, spec("", command...))
}

func (s *server) actorOf(name, more, executable string) {
	s.t.Helper()
	s.template(name, more, executable)
	s.do("default.actor.create", createBody(name, name))
}

type response struct {
	status int
	body   doc
	err    error
}

// open takes headers as pairs of name and value.
func open(ctx context.Context, method, url string, body io.Reader, headers ...string) (*http.Response, error) {
	request, err := http.NewRequestWithContext(ctx, method, url, body)
	if err != nil {
		return nil, err
	}
	for pair := range slices.Chunk(headers, 2) {
		request.Header.Set(pair[0], pair[1])
	}
	// A kept connection would outlive a killed server.
	request.Host, request.Close = request.Header.Get("Host"), true
	return http.DefaultClient.Do(request)
}

func (s *server) fetch(method, url, body string, headers ...string) response {
	ctx, cancel := context.WithTimeout(s.t.Context(), harness.Timeout)
	defer cancel()
	reply, err := open(ctx, method, url, strings.NewReader(body), headers...)
	if err != nil {
		return response{err: err}
	}
	text, err := io.ReadAll(reply.Body)
	return response{reply.StatusCode, doc(strings.TrimSpace(string(text))), errors.Join(err, reply.Body.Close())}
}

func (s *server) api(method, path, body string, headers ...string) response {
	return s.fetch(method, s.HTTPURL+path, body, append(headers, "Authorization", "Bearer "+s.Token)...)
}

func (s *server) get(path string) doc {
	s.t.Helper()
	reply := s.api(http.MethodGet, path, "")
	if reply.status != http.StatusOK {
		s.t.Fatalf("GET %s: %+v", path, reply)
	}
	return reply.body
}

func (s *server) status(actor string) doc {
	s.t.Helper()
	return doc(s.get("/v1/tenants/default/actors/" + actor).at("status"))
}

func (s *server) awaitState(actor, state string) doc {
	s.t.Helper()
	await(s.t, actor+" to be "+state, func() bool { return s.status(actor).at("state") == state })
	return s.status(actor)
}

func (s *server) awaitMetric(line string) {
	s.t.Helper()
	await(s.t, line, func() bool { return s.hasMetric(line) })
}

func (s *server) hasMetric(line string) bool {
	s.t.Helper()
	return strings.Contains(string(s.get("/metrics"))+"\n", "\n"+line+"\n")
}

func (s *server) events(actor string) string {
	s.t.Helper()
	return strings.Join(s.get("/v1/tenants/default/actors/"+actor+"/history").each("type"), " ")
}

// route posts to an actor of the default tenant.
func (s *server) route(actor, path string) response {
	return s.fetch(http.MethodPost, s.RouterURL+path, "", "Roost-Actor", "default/"+actor)
}

func (s *server) routeLater(actor, path string) <-chan response {
	later := make(chan response, 1)
	go func() { later <- s.route(actor, path) }()
	return later
}

func ok(body string) response { return response{status: http.StatusOK, body: doc(body)} }

type outcome struct {
	code     int
	out, err string
}

// cli runs roost on the server's data directory.
func (s *server) cli(args ...string) outcome {
	return s.run([]string{"ROOST_DATA_DIR=" + s.DataDir}, "", program("roost"), args...)
}

func (s *server) run(env []string, input, name string, args ...string) outcome {
	ctx, cancel := context.WithTimeout(s.t.Context(), harness.Timeout)
	defer cancel()
	var out, errOut strings.Builder
	cmd := exec.CommandContext(ctx, name, args...)
	cmd.Env, cmd.Stdin, cmd.Stdout, cmd.Stderr, cmd.WaitDelay = harness.Environment(env...), strings.NewReader(input), &out, &errOut, time.Second
	_ = cmd.Run() // the code says
	return outcome{cmd.ProcessState.ExitCode(), out.String(), errOut.String()}
}

// flagFile returns a path, and a function that makes the file exist.
func flagFile(t *testing.T) (path string, raise func()) {
	t.Helper()
	path = filepath.Join(t.TempDir(), "flag")
	return path, func() { must(t, os.WriteFile(path, nil, 0o600)) }
}

func (s *server) files(pattern string) []string {
	s.t.Helper()
	files, err := filepath.Glob(filepath.Join(s.DataDir, pattern))
	must(s.t, err)
	return files
}

// alive takes a zombie for dead: in a container nothing may reap an orphan.
func alive(pid doc) bool {
	stat, err := os.ReadFile("/proc/" + string(pid) + "/stat")
	return err == nil && !strings.Contains(string(stat), ") Z ")
}
