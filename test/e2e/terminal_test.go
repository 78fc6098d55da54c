package e2e_test

import (
	"context"
	"encoding/binary"
	"fmt"
	"io"
	"net"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/creack/pty"

	"github.com/roost/roost/test/internal/harness"
)

// frames speaks HMP without the product's package.
type frames struct {
	t    *testing.T
	conn net.Conn
}

func framesOn(t *testing.T, conn net.Conn, err error) frames {
	t.Helper()
	must(t, err)
	must(t, conn.SetDeadline(time.Now().Add(harness.Timeout)))
	t.Cleanup(func() { _ = conn.Close() })
	return frames{t, conn}
}

func dialTerminal(t *testing.T, path string) frames {
	t.Helper()
	conn, err := new(net.Dialer).DialContext(t.Context(), "unix", path)
	return framesOn(t, conn, err)
}

func (f frames) send(kind byte, payload string) {
	f.t.Helper()
	_, err := f.conn.Write(append(binary.LittleEndian.AppendUint32([]byte{kind}, uint32(len(payload))), payload...))
	must(f.t, err)
}

func (f frames) next() (kind byte, payload string) {
	f.t.Helper()
	header := make([]byte, 5)
	_, err := io.ReadFull(f.conn, header)
	must(f.t, err)
	body := make([]byte, binary.LittleEndian.Uint32(header[1:]))
	_, err = io.ReadFull(f.conn, body)
	must(f.t, err)
	return header[0], string(body)
}

func (f frames) expect(kind byte, payload string) {
	f.t.Helper()
	equal(f.t, fmt.Sprintln(f.next()), fmt.Sprintln(kind, payload))
}

func (f frames) greeted(width, height int) frames {
	f.t.Helper()
	f.expect(1, fmt.Sprintf(`{"version":1,"width":%d,"height":%d}`, width, height))
	f.expect(2, "")
	return f
}

// until reads Output up to a text.
func (f frames) until(text string) {
	f.t.Helper()
	for shown := ""; !strings.Contains(shown, text); {
		kind, payload := f.next()
		equal(f.t, kind, 3)
		shown += payload
	}
}

// obey runs each line that it reads.
const obey = `stty -echo; echo ready; while read line; do eval "$line"; done`

// shortDir is short enough for a socket's path.
func shortDir(t *testing.T) string {
	t.Helper()
	dir, err := os.MkdirTemp("", "hmp")
	must(t, err)
	t.Cleanup(func() { must(t, os.RemoveAll(dir)) })
	return dir
}

func TestTheTerminalsSocket(t *testing.T) {
	s := serve(t)
	status := s.execute("sh", shell(`"terminal":{"cols":100},`, obey))
	path := status.at("terminalSocketPath")
	equal(t, status.at("stdOutFile"), "")
	equal(t, s.api(http.MethodGet, executables+"sh/logs", "").status, http.StatusBadRequest)
	contains(t, s.logs("sh", "source=system"), "started")

	first := dialTerminal(t, path).greeted(100, 24)
	first.until("ready")
	second := dialTerminal(t, path)
	second.send(4, "echo second $X\n")
	const size = "\x78\x00\x00\x00\x28\x00\x00\x00"
	first.send(99, "unknown")
	first.send(5, "short")
	first.send(5, size)
	first.expect(5, size)
	first.send(4, "X=turn; stty size </dev/tty\n")
	first.until("40 120")
	contains(t, s.cli("executable", "attach", "sh").err, "another client is attached")

	// A frame over the limit ends only the connection, and then the second has its turn.
	_, err := first.conn.Write([]byte{4, 1, 0, 0, 1})
	must(t, err)
	second.greeted(120, 40).until("second turn")
	second.send(4, "exit 5\n")
	second.expect(6, "\x05\x00\x00\x00")
	equal(t, s.awaitEnd("sh").pick("state", "exitCode"), "FINISHED 5")
	equal(t, exists(filepath.Dir(path)), false)
}

func TestATerminalCanDialItsPeer(t *testing.T) {
	s := serve(t)
	path := filepath.Join(shortDir(t), "peer")
	s.execute("sh", shell(fmt.Sprintf(`"terminal":{"socketMode":"connect","udsPath":%q},`, path), obey))
	listener, err := new(net.ListenConfig).Listen(t.Context(), "unix", path)
	must(t, err)
	defer func() { must(t, listener.Close()) }()
	accept := func() frames {
		conn, err := listener.Accept()
		return framesOn(t, conn, err).greeted(80, 24)
	}
	first := accept()
	first.until("ready")
	must(t, first.conn.Close())
	again := accept()
	again.send(4, "exit 0\n")
	for kind, _ := again.next(); kind != 6; kind, _ = again.next() {
		equal(t, kind, 3)
	}
	taken := s.execute("taken", shell(fmt.Sprintf(`"terminal":{"udsPath":%q},`, path), "true"))
	contains(t, taken.pick("state", "message"), "FAILED_TO_START the terminal's socket "+path+" exists already")
	equal(t, exists(path), true)
}

// console is the CLI on a terminal of its own.
type console struct {
	t        *testing.T
	cmd      *exec.Cmd
	terminal *os.File
	mu       sync.Mutex
	shown    []byte
}

func (s *server) console(env []string, args ...string) *console {
	s.t.Helper()
	ctx, cancel := context.WithTimeout(s.t.Context(), harness.Timeout)
	c := &console{t: s.t, cmd: exec.CommandContext(ctx, program("roost"), args...)}
	c.cmd.Env = harness.Environment(append(env, "ROOST_DATA_DIR="+s.DataDir)...)
	var err error
	c.terminal, err = pty.StartWithSize(c.cmd, &pty.Winsize{Cols: 90, Rows: 30})
	must(s.t, err)
	s.t.Cleanup(func() {
		cancel()
		_ = c.terminal.Close()
	})
	go func() { _, _ = io.Copy(c, c.terminal) }()
	return c
}

func (c *console) Write(text []byte) (int, error) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.shown = append(c.shown, text...)
	return len(text), nil
}

func (c *console) shows(text string) bool {
	c.mu.Lock()
	defer c.mu.Unlock()
	return strings.Contains(string(c.shown), text)
}

func (c *console) await(text string) {
	c.t.Helper()
	await(c.t, "the terminal to show "+text, func() bool { return c.shows(text) })
}

func (c *console) press(keys string) {
	c.t.Helper()
	_, err := c.terminal.WriteString(keys)
	must(c.t, err)
}

// retype goes on until the answer shows, since keys may be lost with a connection.
func (c *console) retype(line, answer string) {
	c.t.Helper()
	var pressed time.Time
	await(c.t, "the terminal to show "+answer, func() bool {
		if time.Since(pressed) > 100*time.Millisecond {
			c.press(line + "\r")
			pressed = time.Now()
		}
		return c.shows(answer)
	})
}

func (c *console) exitCode() int {
	_ = c.cmd.Wait() // the code says
	return c.cmd.ProcessState.ExitCode()
}

// cuttable passes connections on to the server's HTTP port, until they are cut.
func (s *server) cuttable() (url string, cut func()) {
	listener, err := new(net.ListenConfig).Listen(s.t.Context(), "tcp", "127.0.0.1:0")
	must(s.t, err)
	s.t.Cleanup(func() { _ = listener.Close() })
	accepted := make(chan net.Conn, 100)
	go func() {
		for near, err := listener.Accept(); err == nil; near, err = listener.Accept() {
			if far, err := new(net.Dialer).DialContext(s.t.Context(), "tcp", harness.Addr(s.HTTPURL)); err == nil {
				// The server's side stays open, as when a network fails.
				context.AfterFunc(s.t.Context(), func() { _ = far.Close() })
				accepted <- near
				go func() { _, _ = io.Copy(far, near) }()
				go func() { _, _ = io.Copy(near, far) }()
			}
		}
	}()
	return "http://" + listener.Addr().String(), func() {
		for len(accepted) > 0 {
			_ = (<-accepted).Close()
		}
	}
}

func TestAttachResizesDetachesAndReconnects(t *testing.T) {
	s := serve(t)
	s.execute("sh", shell(`"terminal":{},`, obey))
	first := s.console(nil, "exe", "attach", "sh")
	first.await("ready")
	first.press("X=kept; stty size\r")
	first.await("30 90")
	must(t, pty.Setsize(first.terminal, &pty.Winsize{Cols: 132, Rows: 43}))
	first.retype("stty size", "43 132")
	first.press("\x1d")
	equal(t, first.exitCode(), 0)
	first.await("Detached")

	url, cut := s.cuttable()
	second := s.console([]string{"ROOST_HTTP_URL=" + url}, "exe", "attach", "sh")
	second.retype("echo state $X", "state kept")
	cut()
	second.retype("echo again $X", "again kept")
	second.press("exit 6\r")
	equal(t, second.exitCode(), 6)

	s.execute("plain", spec("", "true"))
	contains(t, s.cli("exe", "attach", "plain").err, "has no terminal")
}

func TestAnActorCanHaveATerminal(t *testing.T) {
	s := serve(t)
	s.actorOf("a", "", spec(`"terminal":{},`, "sh", "-c", `"$0" & `+obey, program("guest")))
	equal(t, s.route("a", "/count"), ok("1"))
	attached := s.console(nil, "actor", "attach", "a")
	attached.retype("echo I am $ROOST_ACTOR", "I am a")
	equal(t, s.actorVerb("suspend", "a").at("actor.status.state"), "SUSPENDED")
	equal(t, attached.exitCode(), 1)
}

func TestATerminalOutlastsAPasteAndCountsWhatNobodySaw(t *testing.T) {
	s := serve(t, "--stop-grace-period", "1h")
	path := s.execute("deaf", shell(`"terminal":{},`, `stty raw -echo; head -c 100000 /dev/zero; exec sleep 600`)).at("terminalSocketPath")
	first := dialTerminal(t, path).greeted(80, 24)
	first.until("\x00")
	first.send(4, strings.Repeat("x", 150_000))
	must(t, first.conn.Close())
	dialTerminal(t, path).greeted(80, 24)

	s.submit("unwatched", spec(`"terminal":{},`, "head", "-c", "100000", "/dev/zero"))
	equal(t, s.awaitEnd("unwatched").number("lostOutputBytes"), 100000-64<<10)

	// An interactive shell ignores SIGTERM, and has an hour.
	prompt := dialTerminal(t, s.execute("shell", spec(`"terminal":{},"env":[{"name":"PS1","value":"ask"}],`, "sh", "-i")).at("terminalSocketPath"))
	prompt.greeted(80, 24).until("ask")
	equal(t, s.runVerb("stop", "shell").at("state"), "TERMINATED")
}
