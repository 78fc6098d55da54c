package postgres

import (
	"cmp"
	"context"
	"crypto/hmac"
	"crypto/pbkdf2"
	"crypto/sha256"
	"encoding/base64"
	"encoding/hex"
	"errors"
	"fmt"
	"net"
	"net/url"
	"slices"
	"strconv"
	"strings"

	"github.com/jackc/pgx/v5"

	v1 "github.com/roost/roost/proto/roost/v1"
	"github.com/roost/roost/workers/provision"
)

// Server is a PostgreSQL server, as the configuration gives it.
type Server struct {
	Host string `yaml:"host"`
	// Port is text, since people quote it.
	Port string `yaml:"port"`
	// User needs CREATEDB and CREATEROLE. It connects to Database.
	User         string         `yaml:"user"`
	Database     string         `yaml:"database"`
	PasswordFile provision.File `yaml:"passwordFile"`
	// PasswordKeyFile holds the key from which tenants' passwords are derived, so that none is stored.
	PasswordKeyFile provision.File `yaml:"passwordKeyFile"`
	SSLMode         string         `yaml:"sslMode"`
	CAFile          provision.File `yaml:"caFile"`
}

const (
	defaultPort = "5432"
	minKeyBytes = 16
)

var sslModes = []string{"disable", "prefer", "require", "verify-ca", "verify-full"}

// Prepare fills in the defaults and checks the rest. Paths are relative to dir.
func (s *Server) Prepare(dir string) error {
	provision.Resolve(dir, &s.PasswordFile, &s.PasswordKeyFile, &s.CAFile)
	s.Port, s.Database = cmp.Or(s.Port, defaultPort), cmp.Or(s.Database, "postgres")
	if s.SSLMode == "" && s.CAFile != "" {
		s.SSLMode = "verify-full"
	}
	if port, err := strconv.ParseUint(s.Port, 10, 16); err != nil || port == 0 {
		return fmt.Errorf("port is %q; it must be from 1 to 65535", s.Port)
	}
	s.SSLMode = cmp.Or(s.SSLMode, "prefer")
	switch {
	case s.Host == "" || s.User == "" || s.PasswordKeyFile == "":
		return errors.New("host, user and passwordKeyFile are required")
	case strings.ContainsAny(s.Host, "/, ") || strings.Contains(s.Host, ":") && net.ParseIP(s.Host) == nil:
		return errors.New("host must be one name or address, without a scheme or a port")
	case !slices.Contains(sslModes, s.SSLMode):
		return fmt.Errorf("sslMode is %q; choose from %s", s.SSLMode, strings.Join(sslModes, ", "))
	case s.CAFile != "" && !strings.HasPrefix(s.SSLMode, "verify"):
		return errors.New("caFile needs the sslMode verify-ca or verify-full")
	}
	_, configErr := s.config(s.Database)
	_, keyErr := s.password("")
	return errors.Join(configErr, keyErr)
}

// url has libpq's own scheme, since SQLAlchemy refuses the short one. An empty sslMode is left out.
func (s *Server) url(user *url.Userinfo, database, sslMode string) string {
	address := &url.URL{Scheme: "postgresql", User: user, Host: net.JoinHostPort(s.Host, s.Port), Path: "/" + database}
	if sslMode != "" {
		address.RawQuery = "sslmode=" + sslMode
	}
	return address.String()
}

func (s *Server) config(database string) (*pgx.ConnConfig, error) {
	config, err := pgx.ParseConfig(s.url(url.User(s.User), database, s.SSLMode))
	if err != nil {
		return nil, err
	}
	config.RuntimeParams = map[string]string{"application_name": "roost"}
	if config.Password, err = s.PasswordFile.Secret(); err == nil && s.CAFile != "" {
		config.TLSConfig.RootCAs, err = s.CAFile.Roots()
	}
	return config, err
}

func (s *Server) connected(ctx context.Context, database string, work func(session) error) error {
	config, err := s.config(database)
	if err != nil {
		return err
	}
	conn, err := pgx.ConnectConfig(ctx, config)
	if err != nil {
		return err
	}
	defer func() { _ = conn.Close(ctx) }() // each statement has committed by itself
	return work(session{conn})
}

func sign(key []byte, text string) []byte {
	mac := hmac.New(sha256.New, key)
	mac.Write([]byte(text))
	return mac.Sum(nil)
}

func (s *Server) password(uid string) (string, error) {
	key, err := s.PasswordKeyFile.Secret()
	if err == nil && len(key) < minKeyBytes {
		err = fmt.Errorf("%s must hold at least %d random characters", s.PasswordKeyFile, minKeyBytes)
	}
	return hex.EncodeToString(sign([]byte(key), "roost postgres password "+uid)), err
}

// verifierOf is the password as SCRAM-SHA-256 stores it, so that PostgreSQL's own log never sees the password.
func verifierOf(password string) (string, error) {
	const iterations, saltBytes = 4096, 16
	salt := sign([]byte(password), "salt")[:saltBytes]
	salted, err := pbkdf2.Key(sha256.New, password, salt, iterations, sha256.Size)
	stored, encode := sha256.Sum256(sign(salted, "Client Key")), base64.StdEncoding.EncodeToString
	serverKey := sign(salted, "Server Key")
	return fmt.Sprintf("SCRAM-SHA-256$%d:%s$%s:%s", iterations, encode(salt), encode(stored[:]), encode(serverKey)), err
}

// Environment implements provision.Provisioner.
func (s *Server) Environment(job provision.Job) ([]*v1.EnvVar, error) {
	env := []*v1.EnvVar{{Name: "PGHOST", Value: s.Host}, {Name: "PGPORT", Value: s.Port}}
	// Programs are not told "prefer": it is libpq's default, and node-postgres takes it for "require".
	var sslMode string
	if s.SSLMode != "prefer" {
		sslMode = s.SSLMode
		env = append(env, &v1.EnvVar{Name: "PGSSLMODE", Value: sslMode})
	}
	if job.Backing.GetSkipped() {
		return env, nil
	}
	password, err := s.password(job.UID)
	if err != nil {
		return nil, err
	}
	role, database := namesOf(job)
	return append(env,
		&v1.EnvVar{Name: "PGDATABASE", Value: database},
		&v1.EnvVar{Name: "PGUSER", Value: role},
		&v1.EnvVar{Name: "PGPASSWORD", Value: password},
		&v1.EnvVar{Name: "DATABASE_URL", Value: s.url(url.UserPassword(role, password), database, sslMode)},
	), nil
}
