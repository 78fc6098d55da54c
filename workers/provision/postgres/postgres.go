// Package postgres gives each tenant a role on a PostgreSQL server, and either a
// database or a schema in its host tenant's database. It runs on a server.
package postgres

import (
	"context"
	"errors"
	"fmt"
	"strings"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgconn"

	v1 "github.com/roost/roost/proto/roost/v1"
	"github.com/roost/roost/workers/provision"
)

// nameOf has part of the uid, so whatever has the name is the tenant's own, and a repeated call finds it.
func nameOf(tenant, uid string) string {
	const tenantBytes, uidDigits = 40, 16 // PostgreSQL cuts a name at 63 bytes
	return fmt.Sprintf("roost_%.*s_%.*s", tenantBytes, strings.ReplaceAll(tenant, "-", "_"), uidDigits, strings.ReplaceAll(uid, "-", ""))
}

func namesOf(job provision.Job) (role, database string) {
	role = nameOf(job.Tenant, job.UID)
	if host := job.Backing.GetHost(); host != "" {
		return role, nameOf(host, job.Backing.GetHostUid())
	}
	return role, role
}

func quote(name string) string { return pgx.Identifier{name}.Sanitize() }

type session struct{ *pgx.Conn }

func (s session) run(ctx context.Context, statements ...string) error {
	for _, statement := range statements {
		if _, err := s.Exec(ctx, statement); err != nil {
			return err
		}
	}
	return nil
}

// found says which of a tenant's objects exist.
type found struct{ role, database bool }

// locked works under a lock on the tenant, since a statement of a server that was killed may still be running.
func (s *Server) locked(ctx context.Context, job provision.Job, work func(session, found) error) error {
	role, database := namesOf(job)
	return classify(s.connected(ctx, s.Database, func(admin session) error {
		if _, err := admin.Exec(ctx, "SELECT pg_advisory_lock(hashtextextended($1, 0))", role); err != nil {
			return err
		}
		var has found
		const query = "SELECT EXISTS (SELECT FROM pg_roles WHERE rolname = $1), EXISTS (SELECT FROM pg_database WHERE datname = $2)"
		if err := admin.QueryRow(ctx, query, role, database).Scan(&has.role, &has.database); err != nil {
			return err
		}
		return work(admin, has)
	}))
}

// classify makes a refusal of an error that a retry cannot fix. It goes by the SQLSTATE's class:
// authorization, an unknown database, access rules, dependencies or a missing feature.
func classify(err error) error {
	if failure, ok := errors.AsType[*pgconn.PgError](err); ok {
		for _, class := range []string{"28", "3D", "42", "2B", "0A"} {
			if strings.HasPrefix(failure.Code, class) {
				return provision.Refuse("PostgreSQL refused: %w", failure)
			}
		}
	}
	return err
}

// Check implements provision.Provisioner.
func (s *Server) Check(ctx context.Context, job provision.Job) error {
	return s.locked(ctx, job, func(admin session, has found) error {
		var able bool
		const query = "SELECT rolsuper OR rolcreatedb AND rolcreaterole FROM pg_roles WHERE rolname = current_user"
		if err := admin.QueryRow(ctx, query).Scan(&able); err != nil {
			return err
		}
		if !able {
			return provision.Refuse("the PostgreSQL user %q needs CREATEDB and CREATEROLE", s.User)
		}
		if _, database := namesOf(job); job.Backing.GetHost() != "" && !has.database {
			return provision.Refuse("PostgreSQL has no database %q for the host %q", database, job.Backing.GetHost())
		}
		return nil
	})
}

// Ensure implements provision.Provisioner. Units mean nothing to PostgreSQL.
func (s *Server) Ensure(ctx context.Context, job provision.Job) (provision.Step, error) {
	roleName, databaseName := namesOf(job)
	role, database, kind := quote(roleName), quote(databaseName), job.Backing.GetKind()
	password, err := s.password(job.UID)
	if err != nil {
		return provision.Step{}, err
	}
	verifier, err := verifierOf(password)
	if err != nil {
		return provision.Step{}, err
	}
	return provision.Step{Handle: databaseName + "/" + roleName}, s.locked(ctx, job, func(admin session, has found) error {
		if !has.role {
			if err := admin.run(ctx, "CREATE ROLE "+role); err != nil {
				return err
			}
		}
		if err := admin.join(ctx, role); err != nil {
			return err
		}
		var statements []string
		if kind != v1.TenantBacking_SERVERLESS {
			statements = databaseStatements(role, database, kind, has)
		}
		err := admin.run(ctx, append(statements, "GRANT CONNECT, TEMPORARY ON DATABASE "+database+" TO "+role)...)
		if err == nil && kind != v1.TenantBacking_DEDICATED {
			// The default search path finds the schema that is named as the role.
			err = s.connected(ctx, databaseName, func(inside session) error {
				statements := []string{"CREATE SCHEMA IF NOT EXISTS " + role + " AUTHORIZATION " + role}
				if kind == v1.TenantBacking_SHARED {
					statements = append(statements, "REVOKE ALL ON SCHEMA public FROM PUBLIC")
				}
				return inside.run(ctx, statements...)
			})
		}
		if err != nil {
			return err
		}
		return allowLogin(func(statement string) error { return admin.run(ctx, statement) }, admin.private(), role, verifier, password)
	})
}

// databaseStatements keep a new database closed until PUBLIC has lost the right to connect. A shared
// one stays the admin's, or the host could drop it under the tenants that it hosts.
func databaseStatements(role, database string, kind v1.TenantBacking_Kind, has found) (statements []string) {
	create := "CREATE DATABASE " + database + " TEMPLATE template0 ALLOW_CONNECTIONS false"
	if !has.database && kind == v1.TenantBacking_DEDICATED {
		statements = append(statements, create+" OWNER "+role)
	} else if !has.database {
		statements = append(statements, create)
	}
	return append(statements, "REVOKE ALL ON DATABASE "+database+" FROM PUBLIC", "ALTER DATABASE "+database+" ALLOW_CONNECTIONS true")
}

// Remove implements provision.Provisioner.
func (s *Server) Remove(ctx context.Context, job provision.Job) (provision.Step, error) {
	roleName, databaseName := namesOf(job)
	role := quote(roleName)
	return provision.Step{}, s.locked(ctx, job, func(admin session, has found) error {
		if !has.role {
			return nil // it is made first, and dropped last
		}
		if err := admin.join(ctx, role); err != nil {
			return err
		}
		err := admin.run(ctx, "ALTER ROLE "+role+" NOLOGIN")
		if err == nil {
			_, err = admin.Exec(ctx, "SELECT pg_terminate_backend(pid) FROM pg_stat_activity WHERE usename = $1", roleName)
		}
		switch {
		case err != nil || !has.database:
		case job.Backing.GetHost() == "":
			err = admin.dropDatabase(ctx, quote(databaseName))
		default:
			err = s.connected(ctx, databaseName, func(inside session) error { return inside.run(ctx, "DROP OWNED BY "+role+" CASCADE") })
		}
		if err != nil {
			return err
		}
		return admin.run(ctx, "DROP OWNED BY "+role+" CASCADE", "DROP ROLE "+role)
	})
}
