package broker

import (
	"crypto/tls"
	"errors"
	"fmt"
	"net"
	"reflect"
	"sync"
	"time"

	natsserver "github.com/nats-io/nats-server/v2/server"
)

// socket is a client's connection inside NATS. NATS bounds the unsent bytes only for each connection
// alone, and keeps them after DisconnectClientByID until a blocked write times out. So the broker
// reads the count and closes the connection itself.
type socket struct {
	mu      *sync.RWMutex
	conn    *net.Conn
	pending *int64
}

// checkSockets makes sure that socketOf finds what it needs.
func checkSockets() error {
	client := reflect.TypeOf((*natsserver.Server).GetClient).Out(0).Elem()
	out, found := client.FieldByName("out")
	if found && hasField[int64](out.Type, "pb") && hasField[sync.RWMutex](client, "mu") && hasField[net.Conn](client, "nc") {
		return nil
	}
	return errors.New("this build's NATS keeps its clients in another way than Roost expects")
}

func hasField[T any](parent reflect.Type, name string) bool {
	field, found := parent.FieldByName(name)
	return found && field.Type == reflect.TypeFor[T]()
}

func fieldOf[T any](parent reflect.Value, name string) *T {
	return (*T)(parent.FieldByName(name).Addr().UnsafePointer())
}

func socketOf(client natsserver.ClientAuthentication) socket {
	fields := reflect.ValueOf(client).Elem()
	return socket{
		mu:      fieldOf[sync.RWMutex](fields, "mu"),
		conn:    fieldOf[net.Conn](fields, "nc"),
		pending: fieldOf[int64](fields.FieldByName("out"), "pb"),
	}
}

// state returns a nil connection once NATS has let go of it, and of its buffers.
func (s socket) state() (conn net.Conn, unsent int64) {
	s.mu.RLock()
	defer s.mu.RUnlock()
	return *s.conn, *s.pending
}

// close does not wait for the client, as TLS would.
func (s socket) close() {
	conn, _ := s.state()
	if secure, ok := conn.(*tls.Conn); ok {
		conn = secure.NetConn()
	}
	if conn != nil {
		_ = conn.Close() // NATS may have closed it meanwhile
	}
}

// refuse tells a client that is connecting why it cannot. NATS would only say that its token is bad.
func (s socket) refuse(reason string) {
	if conn, _ := s.state(); conn != nil {
		_ = conn.SetWriteDeadline(time.Now().Add(time.Second)) // the client may have left
		_, _ = fmt.Fprintf(conn, "-ERR '%s'\r\n", reason)
	}
	s.close()
}
