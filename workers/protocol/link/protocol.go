// Package link is a worker's connection to its server: a WebSocket for orders and
// heartbeats, and HTTP for reports, briefs and snapshots. Package fleet is the other end.
package link

import (
	"context"
	"time"

	"github.com/coder/websocket"
	"google.golang.org/protobuf/proto"
)

// Protocol rises with each change that the other end must know of.
const Protocol = 1

// Root starts the paths of a worker's requests, which go on with its name.
const Root = "/v1/link/"

const (
	// MaxMessageBytes has room for the largest object.
	MaxMessageBytes = 8 << 20
	// JoinTimeout bounds each step of a join, before there is a lease to go by.
	JoinTimeout = 10 * time.Second
)

// Send writes one message, or ends the connection if that takes longer than timeout.
func Send(ctx context.Context, conn *websocket.Conn, message proto.Message, timeout time.Duration) error {
	wire, err := proto.Marshal(message)
	if err != nil {
		return err
	}
	ctx, cancel := context.WithTimeout(ctx, timeout)
	defer cancel()
	return conn.Write(ctx, websocket.MessageBinary, wire)
}

// Receive reads one message, or ends the connection if none comes within timeout.
func Receive(ctx context.Context, conn *websocket.Conn, message proto.Message, timeout time.Duration) error {
	ctx, cancel := context.WithTimeout(ctx, timeout)
	defer cancel()
	_, wire, err := conn.Read(ctx)
	if err != nil {
		return err
	}
	return proto.Unmarshal(wire, message)
}
