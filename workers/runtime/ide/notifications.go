package ide

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"sync/atomic"
	"time"

	"github.com/coder/websocket"

	"github.com/roost/roost/proto/sys/retry"
	"github.com/roost/roost/proto/sys/waits"
)

const (
	pingInterval = 5 * time.Second
	maxSilence   = 20 * time.Second

	maxNotificationBytes = 16 << 20
	maxEarlyBytes        = 64 << 20
)

// redial spaces the attempts to mend a broken connection.
var redial = retry.Backoff{First: time.Second, Max: 20 * time.Second}

type notificationType string

const (
	processRestarted  notificationType = "processRestarted"
	sessionTerminated notificationType = "sessionTerminated"
	serviceLogs       notificationType = "serviceLogs"
	sessionMessage    notificationType = "sessionMessage"
)

type notification struct {
	Type    notificationType `json:"notification_type"`
	Session string           `json:"session_id"`
	Pid     int64            `json:"pid"`
	// ExitCode is meant to be a uint32, but some IDEs send -1.
	ExitCode *int64 `json:"exit_code"`
	IsStderr bool   `json:"is_std_err"`
	Log      string `json:"log_message"`
	Level    string `json:"level"`
	problem
}

// subscribe opens the one WebSocket that carries the notifications of all sessions.
func (c *Client) subscribe(ctx context.Context, known info) error {
	ctx, cancel := context.WithTimeout(ctx, c.settings.Timeout)
	defer cancel()
	options := &websocket.DialOptions{HTTPClient: c.http, HTTPHeader: c.header}
	//nolint:bodyclose // Dial closes it
	conn, _, err := websocket.Dial(ctx, c.base+known.versioned("/run_session/notify"), options)
	if err != nil {
		return fmt.Errorf("the IDE's notifications cannot be subscribed to: %w", err)
	}
	conn.SetReadLimit(maxNotificationBytes)
	c.mu.Lock()
	c.info, c.connected = known, true
	c.mu.Unlock()
	c.active.Go(func() { c.reconnect(c.listen(conn)) })
	return nil
}

// listen receives notifications until the connection ends, and returns why it did.
func (c *Client) listen(conn *websocket.Conn) error {
	ctx, cancel := context.WithCancel(context.Background())
	defer cancel()
	defer func() { _ = conn.CloseNow() }()
	defer context.AfterFunc(c.closing, func() { _ = conn.Close(websocket.StatusNormalClosure, "") })()
	var received atomic.Int64
	go keepAlive(ctx, conn, &received)
	for {
		_, message, err := conn.Read(ctx)
		if err == nil {
			received.Add(1)
			err = c.receive(message)
		}
		if err != nil {
			return err
		}
	}
}

// keepAlive closes a connection on which neither a pong nor a message arrives for maxSilence.
func keepAlive(ctx context.Context, conn *websocket.Conn, received *atomic.Int64) {
	for {
		if waits.Sleep(ctx, pingInterval) != nil {
			return
		}
		before := received.Load()
		ping, cancel := context.WithTimeout(ctx, maxSilence-pingInterval)
		if err := conn.Ping(ping); err != nil && received.Load() == before {
			_ = conn.CloseNow() // which ends listen
		}
		cancel()
	}
}

// receive takes a message, which may hold several notifications.
func (c *Client) receive(message []byte) error {
	for decoder := json.NewDecoder(bytes.NewReader(message)); ; {
		var n notification
		if err := decoder.Decode(&n); errors.Is(err, io.EOF) {
			return nil
		} else if err != nil {
			return fmt.Errorf("a notification cannot be read: %w", err)
		}
		if n.Session == "" {
			return errors.New("a notification names no session")
		}
		c.mu.Lock()
		if session := c.sessions[n.Session]; session != nil {
			session.apply(n)
		} else if c.starts > 0 && c.earlyBytes < maxEarlyBytes {
			const overhead = 256
			c.early = append(c.early, n)
			c.earlyBytes += overhead + len(n.Log) + len(n.Message)
		}
		c.mu.Unlock()
	}
}

// reconnect dials again for as long as sessions need the connection, up to the timeout. If it fails, they end as lost.
func (c *Client) reconnect(cause error) {
	c.mu.Lock()
	c.connected = false
	for _, session := range c.sessions {
		session.sink.Note(fmt.Sprintf("the connection to the IDE broke, so some output may be missing: %v", cause))
	}
	c.mu.Unlock()
	ctx, cancel := context.WithTimeout(c.closing, c.settings.Timeout)
	defer cancel()
	for attempt := 0; cause != nil && c.needed(); attempt++ {
		if waits.Sleep(ctx, min(redial.Delay(attempt), c.settings.Timeout/4)) != nil {
			break
		}
		_, cause = c.connect(ctx)
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	for _, session := range c.sessions {
		switch {
		case cause != nil && !c.connected:
			session.end(Exit{Lost: fmt.Errorf("the IDE could not be reached for %s: %w", c.settings.Timeout, cause)})
		case session.visible && !exists(session.Pid()):
			session.end(Exit{}) // it ended while there was no connection
		}
	}
}

func (c *Client) needed() bool {
	c.mu.Lock()
	defer c.mu.Unlock()
	return len(c.sessions) > 0 || c.starts > 0
}
