package host

import (
	"context"
	"errors"
	"net"
	"net/http"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"sync"
	"time"

	v1 "github.com/roost/roost/proto/roost/v1"
	"github.com/roost/roost/workers/internal/process"
)

const loopback = "127.0.0.1"

// folder is all that a worker keeps of one actor.
type folder string

func (a *Agent) folderOf(uid string) folder { return folder(filepath.Join(a.config.Dir, uid)) }

func (f folder) data() string   { return filepath.Join(string(f), "data") }
func (f folder) record() string { return filepath.Join(string(f), "process.json") }
func (f folder) output() string { return filepath.Join(string(f), "output.log") }

// program is one start of an actor.
type program struct {
	attempt   uint64
	process   *process.Process
	port      int
	address   string
	output    outputLog
	gate      gate
	transport *http.Transport
}

func (a *Agent) launch(f folder, actor *v1.Actor, spec *v1.ExecutableSpec) (*program, error) {
	output, file, err := openOutput(f.output())
	if err != nil {
		return nil, err
	}
	defer func() { _ = file.Close() }() // the program has its own copy
	port, err := a.ports.take()
	if err != nil {
		return nil, err
	}
	dir := spec.GetWorkingDirectory()
	if !filepath.IsAbs(dir) {
		dir = filepath.Join(f.data(), dir)
	}
	env := append(environment(spec),
		"HOST="+loopback, "PORT="+strconv.Itoa(port), "PWD="+dir,
		"ROOST_DATA_DIR="+f.data(), "ROOST_TENANT="+actor.GetMetadata().GetTenant(), "ROOST_ACTOR="+actor.GetMetadata().GetName())
	started, err := process.Start(process.Spec{Path: spec.GetExecutablePath(), Args: spec.GetArgs(), Env: env, Dir: dir, Output: file, Record: f.record()})
	if err != nil {
		a.ports.release(port)
		return nil, err
	}
	return &program{
		attempt: actor.GetStatus().GetAttempt(), process: started, output: output,
		port: port, address: net.JoinHostPort(loopback, strconv.Itoa(port)), transport: newTransport(port),
	}, nil
}

// environment is the worker's own, less Roost's settings and so its token, plus the spec's.
func environment(spec *v1.ExecutableSpec) []string {
	env := slices.DeleteFunc(os.Environ(), func(entry string) bool { return strings.HasPrefix(entry, "ROOST_") })
	for _, variable := range spec.GetEnv() {
		env = append(env, variable.GetName()+"="+variable.GetValue())
	}
	return env
}

// awaitListening polls at a tenth of the time so far: a quick program is found
// quickly, and a slow one costs little.
func (p *program) awaitListening(ctx context.Context, timeout time.Duration) error {
	const shortestPoll, longestPoll = 250 * time.Microsecond, 50 * time.Millisecond
	dialer := net.Dialer{Timeout: time.Second}
	for began := time.Now(); time.Since(began) < timeout; {
		select {
		case <-ctx.Done():
			return ctx.Err()
		case <-p.process.Exited():
			return programFault("%s before it listened%s", p.process.Exit(), p.output.tail())
		case <-time.After(min(max(time.Since(began)/10, shortestPoll), longestPoll)):
		}
		if conn, err := dialer.DialContext(ctx, "tcp", p.address); err == nil {
			return conn.Close()
		}
	}
	return programFault("did not listen on $HOST:$PORT (%s) within %s%s", p.address, timeout, p.output.tail())
}

// portSet keeps two programs that have not listened yet from getting one port.
type portSet struct {
	taken sync.Map
}

func (s *portSet) take() (int, error) {
	const tries = 100
	for range tries {
		listener, err := net.ListenTCP("tcp", &net.TCPAddr{IP: net.ParseIP(loopback)})
		if err != nil {
			return 0, err
		}
		address, _ := listener.Addr().(*net.TCPAddr)
		if err := listener.Close(); err != nil {
			return 0, err
		}
		if _, taken := s.taken.LoadOrStore(address.Port, true); !taken {
			return address.Port, nil
		}
	}
	return 0, errors.New("no port is free")
}

func (s *portSet) release(port int) { s.taken.Delete(port) }
