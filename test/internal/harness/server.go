package harness

import (
	"cmp"
	"context"
	"errors"
	"os"
	"path/filepath"
	"strings"
)

// Server is a `roost serve` on loopback. It keeps its ports from one start to the next.
type Server struct {
	daemon
	Binary, DataDir string
	Flags, Env      []string
	// Host is for a server in a network namespace of its own.
	Host string

	NATSURL   string
	HTTPURL   string
	RouterURL string
	Token     string
}

// Start returns once the server is ready. If it exits instead, the error has its log.
func (s *Server) Start(ctx context.Context) error {
	announcement := filepath.Join(s.DataDir, "server.json")
	if err := errors.Join(s.choosePorts(), os.RemoveAll(announcement)); err != nil {
		return err
	}
	s.LogPath = cmp.Or(s.LogPath, s.DataDir+".log")
	err := s.start(ctx, s.Binary, append([]string{
		"serve", "--data-dir", s.DataDir,
		"--nats-addr", Addr(s.NATSURL), "--http-addr", Addr(s.HTTPURL), "--router-addr", Addr(s.RouterURL),
	}, s.Flags...), s.Env, func() bool {
		_, err := os.Stat(announcement)
		return err == nil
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

// Worker is a `roost worker run` on loopback.
type Worker struct {
	daemon
	Server        *Server
	Name, DataDir string
	// Env outranks what it would be told of the server.
	Flags, Env []string
	// Addr is where it listens, on Host if that is set.
	Addr, Host string
}

// Start returns once the worker has joined. If it exits instead, the error has its log.
func (w *Worker) Start(ctx context.Context) (err error) {
	if w.Addr, err = freeRange(cmp.Or(w.Host, loopback), 1); err != nil {
		return err
	}
	w.LogPath = w.DataDir + ".log"
	before := w.Joins()
	return w.start(ctx, w.Server.Binary, append([]string{"worker", "run", "--name", w.Name, "--data-dir", w.DataDir, "--listen", w.Addr}, w.Flags...),
		append([]string{"ROOST_NATS_URL=" + w.Server.NATSURL, "ROOST_HTTP_URL=" + w.Server.HTTPURL, "ROOST_TOKEN=" + w.Server.Token}, w.Env...),
		func() bool { return w.Joins() > before })
}

// Joins counts them over all starts.
func (w *Worker) Joins() int { return strings.Count(w.Log(), `"msg":"joined"`) }
