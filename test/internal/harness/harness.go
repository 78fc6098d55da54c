// Package harness builds the real binary and runs it as a server, for the
// end-to-end tests and the benchmark.
package harness

import (
	"context"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"time"
)

// Patience bounds every wait for something that should happen.
const Patience = 90 * time.Second

const module = "github.com/roost/roost/"

// Build compiles one of the module's programs to out. Without the race detector it
// builds as a release does, with no cgo.
func Build(ctx context.Context, pkg, out string, race bool) error {
	build := exec.CommandContext(ctx, "go", "build", fmt.Sprint("-race=", race), "-o", out, module+pkg)
	if !race {
		build.Env = append(os.Environ(), "CGO_ENABLED=0")
	}
	if output, err := build.CombinedOutput(); err != nil {
		return fmt.Errorf("build %s: %w\n%s", pkg, err, output)
	}
	return nil
}

// Environment is this process's, less what would point roost at another server.
func Environment(more ...string) []string {
	env := slices.DeleteFunc(os.Environ(), func(entry string) bool { return strings.HasPrefix(entry, "ROOST_") })
	// The race detector otherwise sleeps for a second at every exit.
	return append(append(env, "GORACE=atexit_sleep_ms=0"), more...)
}

// Await polls until done reports true or an error.
func Await(what string, done func() (bool, error)) error {
	poll := time.NewTicker(2 * time.Millisecond)
	defer poll.Stop()
	for giveUp := time.After(Patience); ; {
		if ok, err := done(); ok || err != nil {
			return err
		}
		select {
		case <-poll.C:
		case <-giveUp:
			return fmt.Errorf("gave up after %s waiting for %s", Patience, what)
		}
	}
}

// Server is a `roost serve` on loopback. It keeps its ports from one start to the next.
type Server struct {
	Binary, DataDir string
	Flags, Env      []string

	NATSURL   string
	HTTPURL   string
	RouterURL string
	Token     string

	cmd    *exec.Cmd
	exited chan struct{}
}

// Start returns once the server is ready. If it exits instead, the error has its log.
func (s *Server) Start(ctx context.Context) error {
	if err := s.choosePorts(); err != nil {
		return err
	}
	announcement := filepath.Join(s.DataDir, "server.json")
	log, err := os.OpenFile(s.logPath(), os.O_WRONLY|os.O_CREATE|os.O_APPEND, 0o600)
	if err := errors.Join(err, os.RemoveAll(announcement)); err != nil {
		return err
	}
	args := append([]string{
		"serve", "--data-dir", s.DataDir,
		"--nats-addr", Addr(s.NATSURL), "--http-addr", Addr(s.HTTPURL), "--router-addr", Addr(s.RouterURL),
	}, s.Flags...)
	cmd, exited := exec.CommandContext(context.WithoutCancel(ctx), s.Binary, args...), make(chan struct{})
	cmd.Env, cmd.Stderr = Environment(s.Env...), log
	if err := errors.Join(cmd.Start(), log.Close()); err != nil {
		return err
	}
	s.cmd, s.exited = cmd, exited
	go func() {
		_ = cmd.Wait() // Stop reads the state
		close(exited)
	}()
	err = Await("the server to be ready", func() (bool, error) {
		if !s.Running() {
			return false, fmt.Errorf("the server ended with %s:\n%s", cmd.ProcessState, s.Log())
		}
		_, err := os.Stat(announcement)
		return err == nil, nil
	})
	if err == nil && s.Token == "" {
		var token []byte
		token, err = os.ReadFile(filepath.Join(s.DataDir, "admin.token"))
		s.Token = strings.TrimSpace(string(token))
	}
	return err
}

// Addr is the host and port of a URL.
func Addr(url string) string {
	_, addr, _ := strings.Cut(url, "://")
	return addr
}

// Pid is that of the newest start.
func (s *Server) Pid() int { return s.cmd.Process.Pid }

// Running reports whether the process lives.
func (s *Server) Running() bool {
	select {
	case <-s.exited:
		return false
	default:
		return s.cmd != nil
	}
}

// Stop sends SIGTERM, and returns an error unless the server then exits with 0.
func (s *Server) Stop() error {
	if !s.Running() {
		return nil
	}
	_ = s.cmd.Process.Signal(syscall.SIGTERM) // it may just have ended
	select {
	case <-s.exited:
	case <-time.After(Patience):
		s.Kill()
	}
	if !s.cmd.ProcessState.Success() {
		return fmt.Errorf("the server ended with %s", s.cmd.ProcessState)
	}
	return nil
}

// Kill is kill -9.
func (s *Server) Kill() {
	_ = s.cmd.Process.Kill() // it may just have ended
	<-s.exited
}

// Log is all that the server has printed, over all starts.
func (s *Server) Log() string {
	text, _ := os.ReadFile(s.logPath())
	return string(text)
}

func (s *Server) logPath() string { return s.DataDir + ".log" }
