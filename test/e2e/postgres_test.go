package e2e_test

import (
	"crypto/hmac"
	"crypto/sha256"
	"errors"
	"fmt"
	"io"
	"net"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"github.com/jackc/pgx/v5"

	"github.com/roost/roost/test/internal/harness"
)

// startPostgres also returns a superuser's connection. Roost's own user is none.
func startPostgres(t *testing.T) (*harness.Postgres, *pgx.Conn) {
	t.Helper()
	t.Parallel()
	pg := &harness.Postgres{}
	t.Cleanup(func() { must(t, pg.Stop()) })
	err := pg.Start(t.Context())
	if errors.Is(err, harness.ErrNoPostgres) && os.Getenv("REQUIRE_POSTGRES") == "" {
		t.Skip(err)
	}
	must(t, err)
	root := connectSQL(t, pg.URL)
	equal(t, runSQL(t, root, "CREATE ROLE provisioner LOGIN CREATEDB CREATEROLE PASSWORD 'admin-secret'"), "")
	return pg, root
}

func servePostgres(t *testing.T, addr string) *server {
	t.Helper()
	host, port, _ := net.SplitHostPort(addr)
	entry := func(password string) string {
		return fmt.Sprintf("{postgres: {host: %s, port: %s, sslMode: disable, user: provisioner, passwordFile: %q, passwordKeyFile: %q}}\n",
			host, port, writeFile(t, "password", password), writeFile(t, "key", passwordKey))
	}
	s := newServer(t, "--provisioners", writeFile(t, "provisioners.yaml", "provisioners:\n  pg: "+entry("admin-secret\n")+"  wrong: "+entry("guess")))
	s.start()
	return s
}

func connectSQL(t *testing.T, url string) *pgx.Conn {
	t.Helper()
	conn, err := pgx.Connect(t.Context(), url)
	must(t, err)
	t.Cleanup(func() { _ = conn.PgConn().Conn().Close() })
	return conn
}

// runSQL returns the first value of the last statement, or the error.
func runSQL(t *testing.T, conn *pgx.Conn, statements string) string {
	results, err := conn.PgConn().Exec(t.Context(), statements).ReadAll()
	if err != nil {
		return err.Error()
	}
	if rows := results[len(results)-1].Rows; len(rows) > 0 {
		return string(rows[0][0])
	}
	return ""
}

const countMade = `SELECT (SELECT count(*) FROM pg_roles WHERE rolname LIKE 'roost%') || ' roles, ' || (SELECT count(*) FROM pg_database WHERE datname LIKE 'roost%') || ' databases'`

const passwordKey = "a key of more than 16 characters"

// databaseURL derives a tenant's password by itself, since another derivation would lock out every tenant that exists.
func (s *server) databaseURL(tenant, addr string) string {
	s.t.Helper()
	found := s.get("/v1/tenants/" + tenant)
	database, role, _ := strings.Cut(s.get("/v1/operations/"+found.at("status.operation")).at("status.handle"), "/")
	password := hmac.New(sha256.New, []byte(passwordKey))
	password.Write([]byte("roost postgres password " + found.at("metadata.uid")))
	return fmt.Sprintf("postgresql://%s:%x@%s/%s?sslmode=disable", role, password.Sum(nil), addr, database)
}

func TestPostgresTenantsCannotReadEachOther(t *testing.T) {
	pg, root := startPostgres(t)
	s := servePostgres(t, pg.Addr)
	s.refuses("tenant create one --provisioner wrong", "FAILED", "password authentication failed")
	conns := map[string]*pgx.Conn{}
	for _, line := range []string{"update one", "create two", "create big --shared", "create left --host big", "create right --host big"} {
		s.succeeds("tenant " + line + " --provisioner pg")
		name := strings.Fields(line)[1]
		conns[name] = connectSQL(t, s.databaseURL(name, pg.Addr))
		equal(t, runSQL(t, conns[name], "CREATE TABLE notes AS SELECT '"+name+"'; TABLE notes"), name)
	}
	equal(t, runSQL(t, root, countMade), "5 roles, 3 databases")

	for name, own := range conns {
		for otherName, other := range conns {
			config, role := own.Config(), other.Config().User
			if name == otherName {
				continue
			}
			contains(t, runSQL(t, own, "SET ROLE "+role), "permission denied")
			if config.Database == other.Config().Database {
				contains(t, runSQL(t, own, "TABLE "+role+".notes"), "permission denied for schema")
				contains(t, runSQL(t, own, "DROP SCHEMA "+role+" CASCADE"), "must be owner")
				config.User = role
			} else {
				config.Database = other.Config().Database
			}
			_, err := pgx.ConnectConfig(t.Context(), config)
			if !regexp.MustCompile("permission denied for database|password authentication failed").MatchString(fmt.Sprint(err)) {
				t.Fatalf("%s as or at %s: %v", name, otherName, err)
			}
		}
		password := own.Config().Password
		equal(t, len(s.filesWith(password))+strings.Count(s.Log()+pg.Log(), password), 0)
	}
	equal(t, len(s.filesWith("admin-secret")), 0)

	// Each goes though it has a connection open, and leaves the others alone.
	s.succeeds("tenant delete -y left --cascade")
	s.succeeds("tenant delete -y one --cascade")
	contains(t, runSQL(t, conns["left"], "SELECT 1"), "terminating connection")
	equal(t, runSQL(t, conns["right"], "TABLE notes")+runSQL(t, conns["two"], "TABLE notes"), "righttwo")
	equal(t, runSQL(t, conns["right"], "SELECT count(*) FROM pg_tables WHERE tablename = 'notes'"), "2")
	for _, name := range []string{"right", "big", "two"} {
		s.succeeds("tenant delete -y --cascade " + name)
	}
	equal(t, runSQL(t, root, countMade), "0 roles, 0 databases")
}

var changingStatement = regexp.MustCompile(`(CREATE|ALTER|DROP|GRANT|REVOKE) [A-Z ]*`)

// trappedProxy passes each statement on to PostgreSQL, and has the server killed before it hears the reply.
func trappedProxy(t *testing.T, k trap, target string) (addr string) {
	t.Helper()
	listener, err := net.ListenTCP("tcp", &net.TCPAddr{IP: net.IPv4(127, 0, 0, 1)})
	must(t, err)
	t.Cleanup(func() { _ = listener.Close() })
	relay := func(client net.Conn) {
		defer func() { _ = client.Close() }()
		backend, err := new(net.Dialer).DialContext(t.Context(), "tcp", target)
		if err != nil {
			return
		}
		defer func() { _ = backend.Close() }()
		go func() { _, _ = io.Copy(client, backend) }()
		for buffer, killed := make([]byte, 64<<10), false; err == nil && !killed; {
			var n int
			n, err = client.Read(buffer)
			if statement := changingStatement.Find(buffer[:n]); statement != nil {
				killed = k.at(string(statement)) // first, so that no reply can reach it
			}
			_, _ = backend.Write(buffer[:n]) // then the client hears nothing more
		}
	}
	go func() {
		for client, err := listener.Accept(); err == nil; client, err = listener.Accept() {
			go relay(client)
		}
	}()
	return listener.Addr().String()
}

func TestKillAtEveryStepOfAPostgresOperation(t *testing.T) {
	pg, root := startPostgres(t)
	k := newTrap(t)
	s := servePostgres(t, trappedProxy(t, k, pg.Addr))
	contains(t, s.killAtEachStep(k, "create", `{"metadata":{"name":"a"},"spec":{"provisioner":"pg","sharedResources":{}}}`), "CREATE ROLE", "CREATE DATABASE", "CREATE SCHEMA", "ALTER ROLE")
	equal(t, runSQL(t, root, countMade), "1 roles, 1 databases")
	equal(t, runSQL(t, root, "SELECT datallowconn AND rolcanlogin AND NOT has_database_privilege('public', datname, 'connect') FROM pg_database JOIN pg_roles ON datname = rolname WHERE datname LIKE 'roost%'"), "t")
	contains(t, s.killAtEachStep(k, "delete", `{"name":"a"}`), "DROP DATABASE", "DROP ROLE")
	equal(t, runSQL(t, root, countMade), "0 roles, 0 databases")
}

func TestProgramsGetTheirTenantsConnectionSettings(t *testing.T) {
	pg, _ := startPostgres(t)
	s := servePostgres(t, pg.Addr)
	s.worker("far")
	s.succeeds("tenant create acme --provisioner pg")
	url := s.databaseURL("acme", pg.Addr)
	for _, worker := range []string{"", `"workerSelector":{"matchLabels":{"name":"far"}},`} {
		seen, name := filepath.Join(t.TempDir(), "seen"), fmt.Sprint("job", len(worker))
		s.do("acme.executable.create", `{"metadata":{"name":"`+name+`"},"spec":`+shell(worker, `printf %s "$DATABASE_URL" > '`+seen+`'`)+`}`)
		await(t, "its end", func() bool { return s.get("/v1/tenants/acme/executables/"+name).at("status.state") == "FINISHED" })
		text, err := os.ReadFile(seen)
		must(t, err)
		equal(t, string(text), url)
	}
	password := connectSQL(t, url).Config().Password
	equal(t, strings.Count(string(s.get("/v1/tenants/acme/executables"))+s.Log(), password), 0)
}
