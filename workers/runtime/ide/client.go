// Package ide has an IDE start a worker's programs, through the run-session protocol of .NET Aspire
// (docs/specs/IDE-execution.md in dotnet/aspire).
package ide

import (
	"bytes"
	"cmp"
	"context"
	"crypto/rand"
	"crypto/tls"
	"crypto/x509"
	"encoding/base64"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"slices"
	"strconv"
	"strings"
	"sync"
	"time"

	"golang.org/x/sync/semaphore"
)

// protocols are those that this client speaks, newest first.
var protocols = []string{"2025-10-01", "2024-04-23", "2024-03-03"}

const maxReplyBytes = 1 << 20

// Settings say where the IDE is, and how long to wait for it.
type Settings struct {
	// Port, Token and Certificate are the DEBUG_SESSION_* variables. Without a port there is no IDE.
	Port, Token, Certificate string
	// Timeout bounds one request, and how long sessions survive a broken connection.
	Timeout time.Duration
}

// Client is safe for concurrent use.
type Client struct {
	settings Settings
	base     string
	header   http.Header
	http     *http.Client
	// unusable says why the settings name no IDE.
	unusable error

	// closing ends with the client.
	closing context.Context
	close   context.CancelFunc
	active  sync.WaitGroup

	// connecting is held while /info is read and the notifications are subscribed to.
	connecting *semaphore.Weighted

	mu        sync.Mutex
	info      info
	connected bool
	sessions  map[string]*Session
	// Notifications can overtake the reply that names their session, so they are kept in
	// early while any start is under way.
	starts     int
	early      []notification
	earlyBytes int
}

type info struct {
	Protocols   []string `json:"protocols_supported"`
	LaunchTypes []string `json:"supported_launch_configurations"`
	// protocol is the one in use.
	protocol string
}

// New returns a client, which connects when it is first needed.
func New(settings Settings) *Client {
	c := &Client{settings: settings, sessions: map[string]*Session{}, connecting: semaphore.NewWeighted(1), header: http.Header{}}
	c.closing, c.close = context.WithCancel(context.Background())
	c.header.Set("Authorization", "Bearer "+settings.Token)
	c.header.Set("Microsoft-Developer-DCP-Instance-ID", strings.ToLower(rand.Text()[:12]))
	c.unusable = c.configure()
	return c
}

func (c *Client) configure() error {
	port, err := strconv.ParseUint(strings.TrimPrefix(c.settings.Port, "localhost:"), 10, 16)
	switch {
	case c.settings.Port == "":
		return errors.New("the worker has no IDE, since DEBUG_SESSION_PORT is not set")
	case err != nil:
		return fmt.Errorf("DEBUG_SESSION_PORT is %q, which is not a port", c.settings.Port)
	case c.settings.Token == "":
		return errors.New("DEBUG_SESSION_TOKEN is not set")
	}
	transport := &http.Transport{DisableKeepAlives: true}
	// A redirect could lead the token and the environment off this machine.
	c.http = &http.Client{Transport: transport, CheckRedirect: func(*http.Request, []*http.Request) error { return http.ErrUseLastResponse }}
	c.base = fmt.Sprint("http://localhost:", port)
	if c.settings.Certificate == "" {
		return nil
	}
	der, decodeErr := base64.StdEncoding.DecodeString(c.settings.Certificate)
	certificate, err := x509.ParseCertificate(der)
	if err = cmp.Or(decodeErr, err); err != nil {
		return fmt.Errorf("DEBUG_SESSION_SERVER_CERTIFICATE is not a certificate in base64 DER: %w", err)
	}
	transport.TLSClientConfig = &tls.Config{RootCAs: x509.NewCertPool()}
	transport.TLSClientConfig.RootCAs.AddCert(certificate)
	c.base = fmt.Sprint("https://localhost:", port)
	return nil
}

// Close ends the connection. Sessions that are left count as lost.
func (c *Client) Close() {
	c.close()
	c.active.Wait()
}

// connect makes sure that notifications are coming in, since the IDE repeats none.
func (c *Client) connect(ctx context.Context) (info, error) {
	if c.unusable != nil {
		return info{}, c.unusable
	}
	if err := c.connecting.Acquire(ctx, 1); err != nil {
		return info{}, err
	}
	defer c.connecting.Release(1)
	c.mu.Lock()
	known, connected := c.info, c.connected
	c.mu.Unlock()
	if connected {
		return known, nil
	}
	known, err := c.readInfo(ctx)
	if err != nil {
		return known, err
	}
	return known, c.subscribe(ctx, known)
}

func (c *Client) readInfo(ctx context.Context) (info, error) {
	known := info{LaunchTypes: []string{"project"}}
	reply, err := c.request(ctx, http.MethodGet, "/info", nil, http.StatusOK)
	if err != nil {
		return known, err
	}
	if err := json.Unmarshal(reply.body, &known); err != nil {
		return known, fmt.Errorf("the IDE's /info cannot be read: %w", err)
	}
	shared := slices.IndexFunc(protocols, func(protocol string) bool { return slices.Contains(known.Protocols, protocol) })
	if shared < 0 {
		return known, fmt.Errorf("the IDE speaks the protocols %q, and Roost only %q", known.Protocols, protocols)
	}
	known.protocol = protocols[shared]
	if len(known.LaunchTypes) == 0 {
		known.LaunchTypes = []string{"project"}
	}
	return known, nil
}

func (i info) versioned(path string) string { return path + "?api-version=" + i.protocol }

type reply struct {
	status   int
	location string
	body     []byte
}

func (c *Client) request(ctx context.Context, method, path string, body []byte, accepted ...int) (reply, error) {
	ctx, cancel := context.WithTimeout(ctx, c.settings.Timeout)
	defer cancel()
	defer context.AfterFunc(c.closing, cancel)()
	request, err := http.NewRequestWithContext(ctx, method, c.base+path, bytes.NewReader(body))
	if err != nil {
		return reply{}, err
	}
	request.Header = c.header.Clone()
	if body != nil {
		request.Header.Set("Content-Type", "application/json")
	}
	response, err := c.http.Do(request)
	if err != nil {
		return reply{}, fmt.Errorf("the IDE did not answer: %w", err)
	}
	defer func() { _ = response.Body.Close() }()
	body, err = io.ReadAll(io.LimitReader(response.Body, maxReplyBytes))
	if !slices.Contains(accepted, response.StatusCode) {
		var refusal struct{ Error problem }
		_ = json.Unmarshal(body, &refusal) // without a readable body the error has only the status
		err = errors.New(strings.TrimSuffix("the IDE answered "+response.Status+": "+refusal.Error.String(), ": "))
	}
	return reply{response.StatusCode, response.Header.Get("Location"), body}, err
}

// problem is an error as the IDE describes it.
type problem struct {
	Code    string    `json:"code"`
	Message string    `json:"message"`
	Details []problem `json:"details"`
}

func (p problem) String() string {
	text := strings.Trim(p.Code+": "+p.Message, ": ")
	for _, detail := range p.Details {
		text += " (" + detail.String() + ")"
	}
	return text
}
