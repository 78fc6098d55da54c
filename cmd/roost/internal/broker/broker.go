// Package broker embeds the NATS server. Each token has a client account of its own, and the log has an account that
// no token reaches: in a shared one, a client could name the log's subject for a reply and so have it appended.
package broker

import (
	"crypto/rand"
	"crypto/sha256"
	"crypto/tls"
	"errors"
	"fmt"
	"maps"
	"net"
	"slices"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	natsserver "github.com/nats-io/nats-server/v2/server"
	"github.com/nats-io/nats.go"
	"go.uber.org/zap"

	"github.com/roost/roost/proto/subjects"
)

// Account is a NATS account. Its name is also a folder of the store, so it cannot change.
type Account string

// The accounts that have JetStream.
const (
	LogAccount   Account = "LOG"
	AdminAccount Account = "ADMIN"
)

const (
	// maxPayload has room for the largest commit and page. The API's own limit is
	// lower, so that a body beyond it gets an error reply and not a closed connection.
	maxPayload = 8 << 20
	// maxStore turns off NATS's own guess from the free space at start, by which a
	// fuller disk would keep a stream from loading.
	maxStore     = 1 << 60
	startTimeout = 10 * time.Second
)

// Config says how to run the server.
type Config struct {
	Dir string
	// Addr is empty for no listener, and may have port 0 for any.
	Addr string
	// Tokens gives each token's account.
	Tokens map[string]Account
	// TLS is nil for none.
	TLS *tls.Config
	// Cluster is nil for a server without peers.
	Cluster *Cluster
	Logger  *zap.Logger
}

// Broker is a running NATS server.
type Broker struct {
	server *natsserver.Server
	logger *zap.Logger

	mu     sync.Mutex
	grants map[[sha256.Size]byte]grant // by the token's hash, so that a lookup's time tells nothing
	conns  map[*nats.Conn]string       // with the secret that each came in by

	clients clients

	// tokens is nil until AcceptTokens.
	tokens atomic.Pointer[TokenConfig]
	// opening guards served, the client accounts in which the API is served.
	opening  sync.Mutex
	served   map[Account]bool
	accounts *sync.Map
}

type grant struct {
	account Account
	// outside is set for a token, and not for a connection of the process itself.
	outside bool
}

// Start returns once JetStream has loaded its streams.
func Start(config Config) (*Broker, error) {
	b := &Broker{logger: config.Logger, grants: map[[sha256.Size]byte]grant{}, conns: map[*nats.Conn]string{}, served: map[Account]bool{}}
	b.clients = clients{logger: config.Logger, open: map[uint64]*client{}}
	if err := checkSockets(); err != nil {
		return nil, err
	}
	for token, account := range config.Tokens {
		b.grant(token, grant{account: account, outside: true})
	}
	options, err := optionsFor(config)
	if err != nil {
		return nil, err
	}
	options.CustomClientAuthentication = b
	if b.server, err = natsserver.NewServer(options); err != nil {
		return nil, fmt.Errorf("configure NATS: %w", err)
	}
	if b.accounts, err = accountsOf(b.server); err != nil {
		return nil, err
	}
	log := &logger{SugaredLogger: config.Logger.Sugar(), fatal: make(chan error, 1)}
	b.server.SetLogger(log, false, false)
	b.server.Start()
	select {
	case err = <-log.fatal:
	default:
		if !b.server.ReadyForConnections(startTimeout) {
			err = errors.New("it did not become ready")
		}
	}
	if err != nil {
		b.Close()
		return nil, fmt.Errorf("start NATS: %w", err)
	}
	return b, nil
}

// denyChangePublishing keeps clients from publishing changes, which only the relay may.
func denyChangePublishing() *natsserver.Permissions {
	return &natsserver.Permissions{Publish: &natsserver.SubjectPermission{Deny: []string{subjects.ChangeRoot + ">"}}}
}

func optionsFor(config Config) (*natsserver.Options, error) {
	options := &natsserver.Options{}
	// Only the configuration language can turn JetStream on for an account before
	// the first client connects.
	accounts := fmt.Sprintf("accounts { %s { jetstream: on }, %s { jetstream: on } }", LogAccount, AdminAccount)
	if err := options.ProcessConfigString(accounts); err != nil {
		return nil, err
	}
	options.ServerName, options.NoSigs, options.MaxPayload = "roost", true, maxPayload
	options.JetStream, options.StoreDir, options.JetStreamMaxStore = true, config.Dir, maxStore
	// By default NATS keeps the last 10,000 closed connections, for a monitoring port that is not open.
	options.MaxClosedClients = 1
	// By default NATS acknowledges first and syncs every two minutes.
	options.SyncAlways = true
	if config.Cluster != nil {
		if err := config.Cluster.apply(options); err != nil {
			return nil, err
		}
	}
	options.DontListen = config.Addr == ""
	if options.DontListen {
		return options, nil
	}
	if config.TLS != nil {
		options.TLSConfig, options.TLSTimeout = config.TLS, startTimeout.Seconds()
	}
	host, port, err := net.SplitHostPort(config.Addr)
	if err == nil {
		options.Host = host
		options.Port, err = strconv.Atoi(port)
	}
	if err != nil {
		return nil, fmt.Errorf("the NATS address %q is not host:port", config.Addr)
	}
	if options.Port == 0 {
		options.Port = natsserver.RANDOM_PORT
	}
	return options, nil
}

func (b *Broker) grant(token string, g grant) {
	b.mu.Lock()
	defer b.mu.Unlock()
	b.grants[sha256.Sum256([]byte(token))] = g
}

// Check implements NATS's custom authentication.
func (b *Broker) Check(joining natsserver.ClientAuthentication) bool {
	b.mu.Lock()
	g, known := b.grants[sha256.Sum256([]byte(joining.GetOpts().Token))]
	b.mu.Unlock()
	if !known {
		return b.admitToken(joining)
	}
	account, err := b.server.LookupAccount(string(g.account))
	if err != nil {
		return false
	}
	user := &natsserver.User{Account: account}
	if g.outside {
		user.Permissions = denyChangePublishing()
		b.clients.add(joining.GetID(), &client{socket: socketOf(joining), principal: "admin"}, 0)
	}
	joining.RegisterUser(user)
	return true
}

// Addr is where the server listens.
func (b *Broker) Addr() net.Addr { return b.server.Addr() }

// Connect returns an in-process connection, which lasts until Close.
func (b *Broker) Connect(account Account, name string) (*nats.Conn, error) {
	secret := rand.Text()
	b.grant(secret, grant{account: account})
	conn, err := nats.Connect("", nats.InProcessServer(b.server), nats.Token(secret), nats.Name("roost-"+name),
		nats.MaxReconnects(-1), nats.ReconnectWait(50*time.Millisecond), nats.Timeout(startTimeout),
		nats.ErrorHandler(func(_ *nats.Conn, _ *nats.Subscription, err error) {
			b.logger.Error("an internal connection failed", zap.String("connection", name), zap.Error(err))
		}))
	if err != nil {
		return nil, fmt.Errorf("connect the %s to NATS: %w", name, err)
	}
	b.mu.Lock()
	defer b.mu.Unlock()
	b.conns[conn] = secret
	return conn, nil
}

// disconnect undoes Connect.
func (b *Broker) disconnect(conn *nats.Conn) {
	conn.Close()
	b.mu.Lock()
	defer b.mu.Unlock()
	delete(b.grants, sha256.Sum256([]byte(b.conns[conn])))
	delete(b.conns, conn)
}

// Close sends the replies that are on their way, and stops the server.
func (b *Broker) Close() {
	b.mu.Lock()
	conns := slices.Collect(maps.Keys(b.conns))
	b.mu.Unlock()
	for _, conn := range conns {
		_ = conn.FlushTimeout(time.Second) // a caller without a reply retries
		conn.Close()
	}
	b.server.Shutdown()
	b.server.WaitForShutdown()
}

// logger passes NATS's messages to zap. A fatal one is handed back, not exited on.
type logger struct {
	*zap.SugaredLogger
	fatal chan error
}

func (l *logger) Noticef(format string, args ...any) { l.Debugf(format, args...) }
func (l *logger) Tracef(format string, args ...any)  { l.Debugf(format, args...) }

// Errorf plays down what is routine in a cluster: that a client account is only on one server, and each
// try to dial a server that is down, which the cluster logs once.
func (l *logger) Errorf(format string, args ...any) {
	text := fmt.Sprintf(format, args...)
	if strings.Contains(text, `Unknown account "`+clientAccountPrefix) || strings.Contains(text, "trying to connect to route") {
		l.Debug(text)
	} else {
		l.Error(text)
	}
}

func (l *logger) Fatalf(format string, args ...any) {
	l.Errorf(format, args...)
	select {
	case l.fatal <- fmt.Errorf(format, args...):
	default:
	}
}
