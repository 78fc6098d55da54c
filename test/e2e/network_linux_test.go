package e2e_test

import (
	"errors"
	"io"
	"net"
	"os"
	"os/exec"
	"runtime"
	"strings"
	"syscall"
	"testing"

	"golang.org/x/net/dns/dnsmessage"

	"github.com/roost/roost/test/internal/harness"
)

// inOwnNetwork reports whether the test is in a network namespace of its own. If not, it has
// been run again in one, so nothing that it connects to is on any real network.
func inOwnNetwork(t *testing.T) bool {
	t.Helper()
	if os.Getenv(builtVariable) != "" {
		must(t, harness.Configure("lo"))
		return true
	}
	runsc(t)
	t.Parallel()
	again := exec.CommandContext(t.Context(), os.Args[0], "-test.run=^"+t.Name()+"$", "-test.v")
	again.Env, again.SysProcAttr = append(os.Environ(), builtVariable+"="+bin), &syscall.SysProcAttr{Cloneflags: syscall.CLONE_NEWNET}
	if said, err := again.CombinedOutput(); err != nil || !strings.Contains(string(said), "--- PASS: "+t.Name()) {
		t.Fatalf("%v\n%s", err, said)
	}
	return false
}

// The worker and one other machine share a public network, from a range for examples, and a private one.
const (
	ownPublic, ownPrivate = "203.0.113.1", "10.9.0.1"
	farPublic, farPrivate = "203.0.113.7", "10.9.0.7"
)

// greet answers every connection to port 7000, on all addresses of the calling thread's namespace.
func greet(t *testing.T, greeting string) error {
	t.Helper()
	listener, err := new(net.ListenConfig).Listen(t.Context(), "tcp4", ":7000")
	if err != nil {
		return err
	}
	t.Cleanup(func() { _ = listener.Close() })
	go func() {
		for conn, err := listener.Accept(); err == nil; conn, err = listener.Accept() {
			_, _ = io.WriteString(conn, greeting)
			_ = conn.Close()
		}
	}()
	return nil
}

func buildWorld(t *testing.T) {
	t.Helper()
	home, err := os.Open("/proc/self/ns/net")
	must(t, err)
	made := make(chan error)
	go func() {
		runtime.LockOSThread()
		own := harness.Namespace{File: home}
		far, err := harness.EnterNewNamespace()
		if err == nil {
			t.Cleanup(func() { _ = far.Close() })
			err = errors.Join(own.Cable(), harness.Configure("eth0", farPublic+"/24", farPrivate+"/24"), greet(t, "far"), own.Enter())
		}
		made <- err
	}()
	must(t, errors.Join(<-made, home.Close(), harness.Configure("eth0", ownPublic+"/24", ownPrivate+"/24"), greet(t, "near")))
}

// nameServer gives every name the far machine's public address.
func nameServer(t *testing.T) string {
	t.Helper()
	conn, err := new(net.ListenConfig).ListenPacket(t.Context(), "udp4", "127.0.0.1:0")
	must(t, err)
	t.Cleanup(func() { _ = conn.Close() })
	go func() {
		buffer := make([]byte, 4096)
		for size, asker, err := conn.ReadFrom(buffer); err == nil; size, asker, err = conn.ReadFrom(buffer) {
			var message dnsmessage.Message
			if message.Unpack(buffer[:size]) != nil || len(message.Questions) != 1 {
				continue
			}
			if message.Response, message.RecursionAvailable = true, true; message.Questions[0].Type == dnsmessage.TypeA {
				message.Answers = []dnsmessage.Resource{{
					Header: dnsmessage.ResourceHeader{Name: message.Questions[0].Name, Class: dnsmessage.ClassINET},
					Body:   &dnsmessage.AResource{A: [4]byte(net.ParseIP(farPublic).To4())},
				}}
			}
			reply, _ := message.Pack()
			_, _ = conn.WriteTo(reply, asker)
		}
	}()
	return conn.LocalAddr().String()
}

func TestSandboxReachesOnlyWhatItsTemplateAllows(t *testing.T) {
	if !inOwnNetwork(t) {
		return
	}
	buildWorld(t)
	s := serveSandboxes(t, "--sandbox-dns", nameServer(t))
	before, err := net.Interfaces()
	must(t, err)
	s.sandboxed("", guestBox(), "closed", "neighbour")
	s.sandboxed("", spec(boxed(`"outbound":{"internet":true},`), "/guest"), "public")
	s.sandboxed("", spec(boxed(`"outbound":{"allow":["10.9.0.0/24","`+ownPublic+`:7000"]},`), "/guest"), "private")
	s.reach("resume", "neighbour")

	_, api, _ := strings.Cut(harness.Addr(s.HTTPURL), ":")
	const gateway = "192.0.0.1"
	places := []string{
		farPublic + ":7000", "far.example:7000", farPrivate + ":7000", ownPublic + ":7000", ownPrivate + ":7000",
		"127.0.0.1:7000", "127.0.0.1:" + api, gateway + ":7000", gateway + ":" + api, gateway + ":1", gateway + ":8080",
	}
	reached := func(actor string) (found string) {
		for _, place := range places {
			if answer := s.ask(actor, "fetch", place); !strings.HasPrefix(answer, "error: ") {
				found += place + "=" + answer + " "
			} else if strings.Contains(answer, "timeout") {
				t.Errorf("%s was left to wait for %s: %s", actor, place, answer)
			}
		}
		return found
	}
	for range 2 { // from the golden snapshot, and from its own
		equal(t, reached("closed"), "")
		contains(t, s.ask("closed", "lookup", "far.example"), "error: ")
		equal(t, reached("public"), farPublic+":7000=far far.example:7000=far ")
		equal(t, reached("private"), farPrivate+":7000=far "+ownPublic+":7000=near ")
		equal(t, s.ask("private", "lookup", "far.example"), "["+farPublic+"]")
		after, err := net.Interfaces()
		must(t, err)
		equal(t, len(after), len(before))
		left := tracesIn(t, s.DataDir)
		for _, actor := range []string{"closed", "public", "private", "neighbour"} {
			s.reach("suspend", actor)
		}
		left.awaitGone(t, s.Pid())
	}
}
