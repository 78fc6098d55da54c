// Package ydbmock is a stand-in for a YDB cluster with the domain Root, on the official gRPC stubs.
package ydbmock

import (
	"context"
	"net"
	"path"
	"slices"
	"sync"

	"github.com/ydb-platform/ydb-go-genproto/Ydb_Auth_V1"
	"github.com/ydb-platform/ydb-go-genproto/Ydb_Cms_V1"
	"github.com/ydb-platform/ydb-go-genproto/Ydb_Operation_V1"
	"github.com/ydb-platform/ydb-go-genproto/protos/Ydb"
	"github.com/ydb-platform/ydb-go-genproto/protos/Ydb_Auth"
	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/metadata"
	"google.golang.org/grpc/status"
)

// Cluster is the mock. Once it serves, its fields are used only inside With.
type Cluster struct {
	Ydb_Cms_V1.UnimplementedCmsServiceServer
	Ydb_Operation_V1.UnimplementedOperationServiceServer
	Ydb_Auth_V1.UnimplementedAuthServiceServer

	Addr      string
	Databases map[string]*Database
	// Created counts the databases that were ever begun, and Calls all requests.
	Created, Calls int
	// Tickets are the tokens that it accepts; with none it accepts anyone. Login gives the first for Password.
	Tickets  []string
	Password string
	// Slow keeps work from ending, Broken fails each creation, NoNodes leaves a new database
	// without nodes, and Full refuses one.
	Slow, Broken, NoNodes, Full bool
	// Intercept, if set, is called before a method acts and after. If it returns true, the caller gets no reply.
	Intercept func(method string, acted bool) (drop bool)

	mu     sync.Mutex
	server *grpc.Server
	works  map[string]*work
	keys   map[string]string
}

// Serve listens on loopback until Stop.
func (c *Cluster) Serve(options ...grpc.ServerOption) error {
	listener, err := net.ListenTCP("tcp", &net.TCPAddr{IP: net.IPv4(127, 0, 0, 1)})
	if err != nil {
		return err
	}
	c.Addr, c.Databases, c.works, c.keys = listener.Addr().String(), map[string]*Database{}, map[string]*work{}, map[string]string{}
	c.server = grpc.NewServer(append(options, grpc.UnaryInterceptor(c.handle))...)
	Ydb_Cms_V1.RegisterCmsServiceServer(c.server, c)
	Ydb_Operation_V1.RegisterOperationServiceServer(c.server, c)
	Ydb_Auth_V1.RegisterAuthServiceServer(c.server, c)
	go func() { _ = c.server.Serve(listener) }() // it ends with Stop
	return nil
}

// Stop ends all connections.
func (c *Cluster) Stop() { c.server.Stop() }

// With runs use between two calls.
func (c *Cluster) With(use func()) {
	c.mu.Lock()
	defer c.mu.Unlock()
	use()
}

func (c *Cluster) handle(ctx context.Context, request any, info *grpc.UnaryServerInfo, act grpc.UnaryHandler) (any, error) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.Calls++
	method, ticket := path.Base(info.FullMethod), append(metadata.ValueFromIncomingContext(ctx, "x-ydb-auth-ticket"), "")[0]
	dropped := status.Error(codes.Unavailable, "the connection broke")
	switch {
	case !slices.Equal(metadata.ValueFromIncomingContext(ctx, "x-ydb-database"), []string{"/Root"}):
		return nil, status.Error(codes.Unauthenticated, "unknown database")
	case method != "Login" && len(c.Tickets) > 0 && !slices.Contains(c.Tickets, ticket):
		return nil, status.Errorf(codes.Unauthenticated, "the token %s is not valid", ticket)
	case c.Intercept != nil && c.Intercept(method, false):
		return nil, dropped
	}
	reply, err := act(ctx, request)
	if c.Intercept != nil && c.Intercept(method, true) {
		return nil, dropped
	}
	return reply, err
}

// Login implements the auth service, for the user "root".
func (c *Cluster) Login(_ context.Context, request *Ydb_Auth.LoginRequest) (*Ydb_Auth.LoginResponse, error) {
	if request.GetUser() != "root" || request.GetPassword() != c.Password || len(c.Tickets) == 0 {
		return &Ydb_Auth.LoginResponse{Operation: ended(Ydb.StatusIds_UNAUTHORIZED, "invalid password")}, nil
	}
	return &Ydb_Auth.LoginResponse{Operation: succeeded(&Ydb_Auth.LoginResult{Token: c.Tickets[0]})}, nil
}
