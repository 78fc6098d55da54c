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

	"github.com/roost/roost/proto/sys/waits"
)

const (
	pingInterval = 5 * time.Second
	maxSilence   = 20 * time.Second
	// A broken connection is dialled again at intervals that double between these.
	firstRedial = time.Second
	lastRedial  = 20 * time.Second

	maxNoticeBytes = 16 << 20
	maxEarlyBytes  = 64 << 20
)

type noticeType string

const (
	processRestarted  noticeType = "processRestarted"
	sessionTerminated noticeType = "sessionTerminated"
	serviceLogs       noticeType = "serviceLogs"
	sessionMessage    noticeType = "sessionMessage"
)

type notice struct {
	Type    noticeType `json:"notification_type"`
	Session string     `json:"session_id"`
	Pid     int64      `json:"pid"`
	// ExitCode is meant to be a uint32, but some IDEs send -1.
	ExitCode *int64 `json:"exit_code"`
	IsStderr bool   `json:"is_std_err"`
	Log      string `json:"log_message"`
	Level    string `json:"level"`
	problem
}

// subscribe opens the one WebSocket that carries the notices of all sessions.
func (c *Client) subscribe(ctx context.Context, known info) error {
	ctx, cancel := context.WithTimeout(ctx, c.settings.Timeout)
	defer cancel()
	//nolint:bodyclose // Dial does
	conn, _, err := websocket.Dial(ctx, c.base+known.versioned("/run_session/notify"), &websocket.DialOptions{HTTPClient: c.http, HTTPHeader: c.header})
	if err != nil {
		return fmt.Errorf("the IDE's notices cannot be subscribed to: %w", err)
	}
	conn.SetReadLimit(maxNoticeBytes)
	c.mu.Lock()
	c.info, c.connected = known, true
	c.mu.Unlock()
	c.active.Go(func() { c.reconnect(c.listen(conn)) })
	return nil
}

// listen returns why the connection ended.
func (c *Client) listen(conn *websocket.Conn) error {
	ctx, cancel := context.WithCancel(context.Background())
	defer cancel()
	defer func() { _ = conn.CloseNow() }()
	defer context.AfterFunc(c.closing, func() { _ = conn.Close(websocket.StatusNormalClosure, "") })()
	var heard atomic.Int64
	go keepAlive(ctx, conn, &heard)
	for {
		_, message, err := conn.Read(ctx)
		if err == nil {
			heard.Add(1)
			err = c.receive(message)
		}
		if err != nil {
			return err
		}
	}
}

func keepAlive(ctx context.Context, conn *websocket.Conn, heard *atomic.Int64) {
	for {
		if waits.Sleep(ctx, pingInterval) != nil {
			return
		}
		before := heard.Load()
		ping, cancel := context.WithTimeout(ctx, maxSilence-pingInterval)
		if err := conn.Ping(ping); err != nil && heard.Load() == before {
			_ = conn.CloseNow() // the reader hears of it
		}
		cancel()
	}
}

// receive takes a message, which may hold several notices.
func (c *Client) receive(message []byte) error {
	for decoder := json.NewDecoder(bytes.NewReader(message)); ; {
		var n notice
		if err := decoder.Decode(&n); errors.Is(err, io.EOF) {
			return nil
		} else if err != nil {
			return fmt.Errorf("a notice cannot be read: %w", err)
		}
		if n.Session == "" {
			return errors.New("a notice names no session")
		}
		c.mu.Lock()
		if session := c.sessions[n.Session]; session != nil {
			session.hear(n)
		} else if c.starts > 0 && c.earlyBytes < maxEarlyBytes {
			const overhead = 256
			c.early, c.earlyBytes = append(c.early, n), c.earlyBytes+overhead+len(n.Log)+len(n.Message)
		}
		c.mu.Unlock()
	}
}

// reconnect tries while sessions need it, and gives them up if it cannot.
func (c *Client) reconnect(cause error) {
	c.mu.Lock()
	c.connected = false
	for _, session := range c.sessions {
		session.sink.Note(fmt.Sprintf("the connection to the IDE broke, so some output may be missing: %v", cause))
	}
	c.mu.Unlock()
	ctx, cancel := context.WithTimeout(c.closing, c.settings.Timeout)
	defer cancel()
	for delay := firstRedial; cause != nil && c.needed() && ctx.Err() == nil; delay = min(2*delay, lastRedial) {
		select {
		case <-ctx.Done():
		case <-time.After(min(delay, c.settings.Timeout/4)):
			_, cause = c.connect(ctx)
		}
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	for _, session := range c.sessions {
		switch {
		case cause != nil && !c.connected:
			session.end(Exit{Lost: fmt.Errorf("the IDE could not be reached for %s: %w", c.settings.Timeout, cause)})
		case session.visible && !exists(session.Pid()):
			session.end(Exit{}) // its notice fell into the gap
		}
	}
}

func (c *Client) needed() bool {
	c.mu.Lock()
	defer c.mu.Unlock()
	return len(c.sessions) > 0 || c.starts > 0
}
