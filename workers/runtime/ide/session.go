package ide

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"net/url"
	"path"
	"slices"
	"sync/atomic"
	"syscall"
	"time"
)

// LaunchAnnotation holds a run's launch configurations, as a JSON array.
const LaunchAnnotation = "executable.usvc-dev.developer.microsoft.com/launch-configurations"

// stopConfirmTimeout is how long the IDE may take to confirm a stop.
const stopConfirmTimeout = 10 * time.Second

// Variable is one of a program's environment.
type Variable struct {
	Name  string `json:"name"`
	Value string `json:"value"`
}

// Request is what the IDE is asked to start.
type Request struct {
	Configurations json.RawMessage `json:"launch_configurations"`
	Env            []Variable      `json:"env,omitempty"`
	Args           []string        `json:"args,omitempty"`
}

// Sink takes what the IDE says of a session. Its functions must not call the client.
type Sink struct {
	Output func(stderr bool, text []byte)
	Note   func(text string)
}

// Exit is how a session ended.
type Exit struct {
	Time time.Time
	// Code is nil if the IDE gave none.
	Code *int32
	// Lost is set if it is not known whether the program has ended, and says why.
	Lost error
}

// Session is a program that the IDE runs.
type Session struct {
	ID string

	client    *Client
	sink      Sink
	pid       atomic.Int32
	restarted chan struct{}
	exited    chan struct{}
	exit      Exit
	// launched is set once the IDE has reported a process. client.mu guards it.
	launched bool
	// visible is set if that process was in this worker's PID namespace. client.mu guards it.
	visible bool
}

// Start returns once the IDE has started the program.
func (c *Client) Start(ctx context.Context, request Request, sink Sink) (*Session, error) {
	c.mu.Lock()
	c.starts++
	c.mu.Unlock()
	id, err := c.create(ctx, request)

	c.mu.Lock()
	defer c.mu.Unlock()
	early := c.early
	c.starts--
	if c.starts == 0 {
		c.early, c.earlyBytes = nil, 0
	}
	if err != nil {
		return nil, err
	}
	s := &Session{ID: id, client: c, sink: sink, restarted: make(chan struct{}, 1), exited: make(chan struct{})}
	c.sessions[id] = s
	for _, n := range early {
		if n.Session == id && c.sessions[id] == s {
			s.apply(n)
		}
	}
	if c.sessions[id] != s && !s.launched {
		return nil, errors.New("the IDE ended the session before it had started a process")
	}
	return s, nil
}

func (c *Client) create(ctx context.Context, request Request) (id string, err error) {
	known, err := c.connect(ctx)
	if err != nil {
		return "", err
	}
	if err := known.check(request.Configurations); err != nil {
		return "", err
	}
	body, err := json.Marshal(request)
	if err != nil {
		return "", err
	}
	reply, err := c.request(ctx, http.MethodPut, known.versioned("/run_session"), body, http.StatusOK, http.StatusCreated)
	if err != nil {
		return "", err
	}
	if location, err := url.Parse(reply.location); err == nil {
		id = path.Base(location.Path)
	}
	if slices.Contains([]string{"", ".", "..", "/"}, id) || len(id) > 256 {
		return "", errors.New("the IDE's reply names no session in its Location")
	}
	return id, nil
}

type launchConfiguration struct {
	Type string `json:"type"`
}

func (i info) check(text json.RawMessage) error {
	if len(text) == 0 {
		return fmt.Errorf("the annotation %s is missing", LaunchAnnotation)
	}
	var configurations []launchConfiguration
	if err := json.Unmarshal(text, &configurations); err != nil {
		return fmt.Errorf("the annotation %s is not a JSON array of objects: %w", LaunchAnnotation, err)
	}
	if !slices.ContainsFunc(configurations, func(c launchConfiguration) bool { return slices.Contains(i.LaunchTypes, c.Type) }) {
		return fmt.Errorf("no launch configuration has a type that the IDE supports, which are %q", i.LaunchTypes)
	}
	return nil
}

// apply needs client.mu. It ignores a notification of an unknown type.
func (s *Session) apply(n notification) {
	switch n.Type {
	case processRestarted:
		s.launched, s.visible = true, exists(int32(n.Pid))
		s.pid.Store(int32(n.Pid))
		select {
		case s.restarted <- struct{}{}:
		default:
		}
	case sessionTerminated:
		var exit Exit
		if n.ExitCode != nil {
			exit.Code = new(int32(*n.ExitCode))
		}
		s.end(exit)
	case serviceLogs:
		s.sink.Output(n.IsStderr, []byte(n.Log+"\n"))
	case sessionMessage:
		s.sink.Note(fmt.Sprintf("the IDE says (%s): %s", n.Level, n.problem))
	}
}

func exists(pid int32) bool { return pid > 0 && !errors.Is(syscall.Kill(int(pid), 0), syscall.ESRCH) }

// end needs client.mu.
func (s *Session) end(exit Exit) {
	if s.client.sessions[s.ID] == s {
		delete(s.client.sessions, s.ID)
		s.exit, s.exit.Time = exit, time.Now()
		close(s.exited)
	}
}

// Pid is 0 until the IDE has named one.
func (s *Session) Pid() int32 { return s.pid.Load() }

// Restarted gets a value after Pid has changed.
func (s *Session) Restarted() <-chan struct{} { return s.restarted }

// Exited closes when the session has ended or is lost.
func (s *Session) Exited() <-chan struct{} { return s.exited }

// Exit says how. Call it after Exited.
func (s *Session) Exit() Exit { return s.exit }

// Stop returns once the session has ended. If the IDE cannot be asked, it ends as lost.
func (s *Session) Stop(ctx context.Context) {
	select {
	case <-s.exited:
		return
	default:
	}
	existed, err := s.client.End(ctx, s.ID)
	if existed {
		select {
		case <-s.exited:
		case <-time.After(min(stopConfirmTimeout, s.client.settings.Timeout)):
		}
	}
	s.client.mu.Lock()
	defer s.client.mu.Unlock()
	s.end(Exit{Lost: err})
}

// End asks the IDE to stop a session, which an earlier worker may have started.
func (c *Client) End(ctx context.Context, id string) (existed bool, err error) {
	known, err := c.connect(ctx)
	var answer reply
	if err == nil {
		session := known.versioned("/run_session/" + url.PathEscape(id))
		answer, err = c.request(ctx, http.MethodDelete, session, nil, http.StatusOK, http.StatusNoContent)
	}
	if err != nil {
		return false, fmt.Errorf("the session could not be stopped: %w", err)
	}
	return answer.status == http.StatusOK, nil
}
