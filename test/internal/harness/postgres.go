package harness

import (
	"context"
	"errors"
	"fmt"
	"net"
	"os"
	"os/exec"
	"os/user"
	"path/filepath"
	"strconv"
	"syscall"

	"github.com/jackc/pgx/v5"
)

// ErrNoPostgres means that PostgreSQL's server is not installed.
var ErrNoPostgres = errors.New("PostgreSQL's server is neither in /usr/lib/postgresql nor on the PATH")

// Postgres is a PostgreSQL server on loopback, in a temporary directory. It asks for passwords.
type Postgres struct {
	Addr string
	// URL is its superuser's.
	URL string

	dir    string
	server *exec.Cmd
	exited chan struct{}
}

func findPostgres() (string, error) {
	found, _ := filepath.Glob("/usr/lib/postgresql/*/bin/initdb") // the pattern is well formed
	if len(found) > 0 {
		return filepath.Dir(found[len(found)-1]), nil
	}
	if path, err := exec.LookPath("initdb"); err == nil {
		return filepath.Dir(path), nil
	}
	return "", ErrNoPostgres
}

// unprivileged hands the directory to another user if this is root, as whom PostgreSQL refuses to run.
func unprivileged(dir string) (*syscall.SysProcAttr, error) {
	if os.Geteuid() != 0 {
		return nil, nil
	}
	nobody, err := user.Lookup("nobody")
	if err != nil {
		return nil, err
	}
	uid, _ := strconv.Atoi(nobody.Uid) // on Unix both are numbers
	gid, _ := strconv.Atoi(nobody.Gid)
	return &syscall.SysProcAttr{Credential: &syscall.Credential{Uid: uint32(uid), Gid: uint32(gid)}}, os.Chown(dir, uid, gid)
}

// Start returns once it takes connections. Stop must follow, also after an error.
func (p *Postgres) Start(ctx context.Context) error {
	bin, err := findPostgres()
	if err != nil {
		return err
	}
	if p.dir, err = os.MkdirTemp("", "roost-postgres"); err != nil {
		return err
	}
	const password = "only-for-this-test"
	as, unowned := unprivileged(p.dir)
	p.Addr, err = FreeAddr()
	if err = errors.Join(err, unowned, os.WriteFile(filepath.Join(p.dir, "password"), []byte(password), 0o644)); err != nil {
		return err
	}
	command := func(name string, args ...string) *exec.Cmd {
		cmd := exec.CommandContext(context.WithoutCancel(ctx), filepath.Join(bin, name), append(args, "-D", "data")...)
		cmd.Dir, cmd.SysProcAttr = p.dir, as
		return cmd
	}
	if output, err := command("initdb", "--username=postgres", "--pwfile=password", "--auth=scram-sha-256", "--no-sync", "--no-locale").CombinedOutput(); err != nil {
		return fmt.Errorf("initdb: %w\n%s", err, output)
	}
	log, err := os.Create(filepath.Join(p.dir, "log"))
	if err != nil {
		return err
	}
	host, port, _ := net.SplitHostPort(p.Addr)
	server := command("postgres", "-h", host, "-p", port, "-k", "", "-F", "-c", "log_statement=all")
	server.Stderr = log
	if err := errors.Join(server.Start(), log.Close()); err != nil {
		return err
	}
	p.server, p.exited, p.URL = server, make(chan struct{}, 1), "postgres://postgres:"+password+"@"+p.Addr+"/postgres"
	go func() {
		_ = server.Wait() // its log says why
		p.exited <- struct{}{}
	}()
	return Await("PostgreSQL", func() (bool, error) {
		if len(p.exited) > 0 {
			return false, fmt.Errorf("PostgreSQL has ended:\n%s", p.Log())
		}
		conn, err := pgx.Connect(ctx, p.URL)
		return err == nil && conn.Close(ctx) == nil, nil
	})
}

// Log has every statement.
func (p *Postgres) Log() string {
	text, _ := os.ReadFile(filepath.Join(p.dir, "log"))
	return string(text)
}

// Stop ends it at once, and removes its files.
func (p *Postgres) Stop() error {
	if p.server != nil {
		_ = p.server.Process.Signal(syscall.SIGQUIT) // it may have ended
		<-p.exited
	}
	return os.RemoveAll(p.dir)
}
