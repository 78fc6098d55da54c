package ydb

import (
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"net/url"
	"strings"

	"github.com/ydb-platform/ydb-go-genproto/Ydb_Cms_V1"
	"github.com/ydb-platform/ydb-go-genproto/Ydb_Operation_V1"
	"google.golang.org/grpc"
	"google.golang.org/grpc/credentials"
	"google.golang.org/grpc/credentials/insecure"
	"google.golang.org/grpc/metadata"

	v1 "github.com/roost/roost/proto/roost/v1"
	"github.com/roost/roost/workers/provision"
)

// Cluster is a YDB storage cluster, as the configuration gives it. Without credentials calls are anonymous.
type Cluster struct {
	// Endpoint is grpc://host:port, or grpcs:// for TLS.
	Endpoint          string             `yaml:"endpoint"`
	CAFile            provision.File     `yaml:"caFile"`
	AccessTokenFile   provision.File     `yaml:"accessTokenFile"`
	StaticCredentials *StaticCredentials `yaml:"staticCredentials"`
	TokenExchange     *TokenExchange     `yaml:"oauth2TokenExchange"`

	address string
	secure  bool
}

// Prepare checks the settings. Paths are relative to dir.
func (c *Cluster) Prepare(dir string) error {
	provision.Resolve(dir, &c.CAFile, &c.AccessTokenFile)
	endpoint, err := url.Parse(c.Endpoint)
	if err != nil || endpoint.Scheme != "grpc" && endpoint.Scheme != "grpcs" ||
		endpoint.Port() == "" || endpoint.User != nil || strings.Trim(endpoint.Path, "/") != "" {
		return errors.New("endpoint must be grpc://host:port or grpcs://host:port")
	}
	c.address, c.secure = endpoint.Host, endpoint.Scheme == "grpcs"
	if c.CAFile != "" && !c.secure {
		return errors.New("caFile needs a grpcs:// endpoint")
	}
	_, err = c.transport()
	return errors.Join(err, c.prepareCredentials(dir))
}

func (c *Cluster) transport() (credentials.TransportCredentials, error) {
	if !c.secure {
		return insecure.NewCredentials(), nil
	}
	roots, err := c.CAFile.Roots()
	return credentials.NewTLS(&tls.Config{RootCAs: roots, MinVersion: tls.VersionTLS12}), err
}

// session is one step's connection.
type session struct {
	provision.Job
	path       string
	cms        Ydb_Cms_V1.CmsServiceClient
	operations Ydb_Operation_V1.OperationServiceClient
}

// step connects and logs in anew, so no token outlives its file or its expiry.
func (c *Cluster) step(
	ctx context.Context, job provision.Job, work func(session, context.Context) (provision.Step, error),
) (provision.Step, error) {
	transport, err := c.transport()
	if err != nil {
		return provision.Step{}, err
	}
	conn, err := grpc.NewClient("passthrough:///"+c.address, grpc.WithTransportCredentials(transport))
	if err != nil {
		return provision.Step{}, err
	}
	defer func() { _ = conn.Close() }() // all calls have returned
	path := job.Backing.GetPath()
	domain, _, _ := strings.Cut(strings.TrimPrefix(path, "/"), "/")
	ctx = metadata.AppendToOutgoingContext(ctx, "x-ydb-database", "/"+domain)
	token, err := c.token(ctx, conn)
	if err != nil {
		return provision.Step{}, err
	}
	if token != "" {
		ctx = metadata.AppendToOutgoingContext(ctx, "x-ydb-auth-ticket", token)
	}
	s := session{
		Job: job, path: path,
		cms: Ydb_Cms_V1.NewCmsServiceClient(conn), operations: Ydb_Operation_V1.NewOperationServiceClient(conn),
	}
	step, err := work(s, ctx)
	return step, redact(token, err)
}

// redact takes a secret out of an error in which a server has repeated it.
func redact(secret string, err error) error {
	secret = strings.TrimPrefix(secret, bearer)
	if err == nil || secret == "" || !strings.Contains(err.Error(), secret) {
		return err
	}
	cleaned := errors.New(strings.ReplaceAll(err.Error(), secret, "(hidden)"))
	if refusal, ok := errors.AsType[*provision.Refusal](err); ok {
		return &provision.Refusal{Cause: cleaned, Absent: refusal.Absent}
	}
	return cleaned
}

// Environment implements provision.Provisioner. The cluster's credentials are not a tenant's to have.
func (c *Cluster) Environment(job provision.Job) ([]*v1.EnvVar, error) {
	endpoint, path := strings.TrimRight(c.Endpoint, "/"), job.Backing.GetPath()
	return []*v1.EnvVar{
		{Name: "YDB_ENDPOINT", Value: endpoint},
		{Name: "YDB_DATABASE", Value: path},
		{Name: "YDB_CONNECTION_STRING", Value: fmt.Sprint(endpoint, path)},
	}, nil
}
