package postgres

import (
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"net"
	"strings"

	"github.com/jackc/pgx/v5/pgconn"

	"github.com/roost/roost/workers/provision"
)

func lacksPrivilege(err error) bool {
	const insufficientPrivilege = "42501"
	failure, ok := errors.AsType[*pgconn.PgError](err)
	return ok && failure.Code == insufficientPrivilege
}

// join makes the session's user a member of a role, without which one that is no superuser cannot act for it.
func (s session) join(ctx context.Context, role string) error {
	var (
		user    string
		version int
	)
	if err := s.QueryRow(ctx, "SELECT current_user, current_setting('server_version_num')::int").Scan(&user, &version); err != nil {
		return err
	}
	// The user is named, since a grant to CURRENT_USER crashes some of Supabase's servers.
	grant := "GRANT " + role + " TO " + quote(user)
	// From version 16 only a role's admin may change it, and its creator is one.
	// Older servers get the option explicitly, so that the user keeps that right after an upgrade.
	const withAdmin, version16 = " WITH ADMIN OPTION", 160000
	statement := grant
	if version < version16 {
		statement += withAdmin
	}
	err := s.run(ctx, statement)
	if lacksPrivilege(err) && version >= version16 {
		// The error is not wrapped, or classify would drop the advice.
		return provision.Refuse("PostgreSQL refused: %v; have a superuser run `%s`, and try again", err, grant+withAdmin)
	}
	return err
}

// dropDatabase goes without FORCE if that would have to end a session that is not the user's to end.
// Then PostgreSQL ends autovacuum by itself, and any other session is a transient error.
func (s session) dropDatabase(ctx context.Context, database string) error {
	err := s.run(ctx, "DROP DATABASE "+database+" WITH (FORCE)")
	if lacksPrivilege(err) {
		return s.run(ctx, "DROP DATABASE "+database)
	}
	return err
}

// private reports whether nobody on the network can read what the session sends.
func (s session) private() bool {
	conn := s.PgConn().Conn()
	_, encrypted := conn.(*tls.Conn)
	address, _ := conn.RemoteAddr().(*net.TCPAddr)
	return encrypted || address != nil && address.IP.IsLoopback()
}

// allowLogin sends the password itself only to a server that refuses its verifier, as Neon and the extension credcheck do.
func allowLogin(run func(statement string) error, private bool, role, verifier, password string) error {
	alter := "ALTER ROLE " + role + " LOGIN PASSWORD '%s'"
	err := run(fmt.Sprintf(alter, verifier))
	failure, _ := errors.AsType[*pgconn.PgError](err)
	if failure == nil || !strings.Contains(strings.ReplaceAll(failure.Message, " ", ""), "plaintext") {
		return err
	}
	if !private {
		return provision.Refuse("PostgreSQL takes passwords only in plain text, which Roost sends only over TLS; set sslMode to require")
	}
	err = run(fmt.Sprintf(alter, password))
	if failure, ok := errors.AsType[*pgconn.PgError](err); ok {
		failure.Message = strings.ReplaceAll(failure.Message, password, "[password]") // the error is logged
	}
	return err
}
