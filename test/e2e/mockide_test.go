package e2e_test

import (
	"bufio"
	"context"
	"crypto/tls"
	"encoding/base64"
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"os/exec"
	"regexp"
	"strings"
	"sync"
	"testing"

	"github.com/coder/websocket"
)

// mockIDE speaks the run-session protocol, and runs a session's arguments with sh.
// Further fields of a launch configuration make it misbehave.
type mockIDE struct {
	t           *testing.T
	server      *httptest.Server
	certificate string

	mu        sync.Mutex
	protocols string
	// deaf refuses the WebSocket.
	deaf     bool
	socket   *websocket.Conn
	requests []string
	stops    map[string]func() int
}

type mockConfiguration struct {
	// Refuse and Hang are answers to the PUT. Stillborn ends the session before any
	// process, and Quick sends all notices before the reply.
	Refuse, Hang, Stillborn, Quick bool
	// Delete is the status for a DELETE, if not 200.
	Delete int
}

func newIDE(t *testing.T, secure bool) *mockIDE {
	t.Helper()
	m := &mockIDE{t: t, protocols: `"2024-03-03","2024-04-23","2031-01-01"`, stops: map[string]func() int{}}
	m.server = httptest.NewUnstartedServer(m)
	if secure {
		certificate, _ := localhostCertificate(t)
		m.server.TLS, m.certificate = &tls.Config{Certificates: []tls.Certificate{certificate}}, base64.StdEncoding.EncodeToString(certificate.Certificate[0])
		m.server.StartTLS()
	} else {
		m.server.Start()
	}
	t.Cleanup(m.server.Close)
	return m
}

func (m *mockIDE) env() []string {
	port := m.server.URL[strings.LastIndex(m.server.URL, ":")+1:]
	return []string{"DEBUG_SESSION_PORT=localhost:" + port, "DEBUG_SESSION_TOKEN=open-sesame", "DEBUG_SESSION_SERVER_CERTIFICATE=" + m.certificate}
}

// inIDE creates an executable of type IDE that runs a script.
func (s *server) inIDE(name, more, configuration, wait, script string) doc {
	s.t.Helper()
	if wait != "" {
		wait = `"wait":"` + wait + `",`
	}
	return doc(s.do("default.executable.create", fmt.Sprintf(
		`{%s"metadata":{"name":%q,"annotations":{"executable.usvc-dev.developer.microsoft.com/launch-configurations":%q}},"spec":%s}`,
		wait, name, "["+configuration+"]", shell(`"executionType":"IDE",`+more, script))).at("executable.status"))
}

func (m *mockIDE) change(change func()) {
	m.mu.Lock()
	defer m.mu.Unlock()
	change()
}

// seen returns the requests that start so, each as "METHOD URI BODY".
func (m *mockIDE) seen(start string) (found []string) {
	m.change(func() {
		for _, request := range m.requests {
			if strings.HasPrefix(request, start) {
				found = append(found, request)
			}
		}
	})
	return found
}

var instanceID = regexp.MustCompile(`^[a-z0-9]{12}$`)

func (m *mockIDE) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	if r.Header.Get("Authorization") != "Bearer open-sesame" || !instanceID.MatchString(r.Header.Get("Microsoft-Developer-DCP-Instance-ID")) {
		m.t.Errorf("%s %s has the headers %v", r.Method, r.URL, r.Header)
	}
	body, _ := io.ReadAll(r.Body)
	var (
		protocols string
		deaf      bool
		stop      func() int
	)
	m.change(func() {
		m.requests = append(m.requests, fmt.Sprint(r.Method, " ", r.RequestURI, " ", string(body)))
		protocols, deaf, stop = m.protocols, m.deaf, m.stops[strings.TrimPrefix(r.URL.Path, "/run_session/")]
	})
	switch {
	case r.URL.Path == "/info":
		_, _ = fmt.Fprintf(w, `{"protocols_supported":[%s]}`, protocols)
	case r.URL.Path == "/run_session/notify" && !deaf:
		// Under the lock, so that no session starts before the socket is noted.
		m.change(func() {
			if socket, err := websocket.Accept(w, r, nil); err == nil {
				socket.CloseRead(m.t.Context())
				m.socket = socket
			}
		})
	case r.Method == http.MethodPut:
		m.start(w, r, body)
	case r.Method == http.MethodDelete && stop != nil:
		w.WriteHeader(stop())
	default:
		w.WriteHeader(http.StatusNotFound)
	}
}

func (m *mockIDE) send(text string) {
	m.change(func() { _ = m.socket.Write(context.Background(), websocket.MessageText, []byte(text)) })
}

func (m *mockIDE) notify(id, notice, fields string) {
	m.send(fmt.Sprintf(`{"notification_type":%q,"session_id":%q%s}`+"\n", notice, id, fields))
}

func (m *mockIDE) start(w http.ResponseWriter, r *http.Request, body []byte) {
	var request struct {
		Configurations []mockConfiguration `json:"launch_configurations"`
		Env            []struct{ Name, Value string }
		Args           []string
	}
	if err := json.Unmarshal(body, &request); err != nil {
		m.t.Error(err)
	}
	configuration, id := request.Configurations[0], fmt.Sprint("s", len(m.seen("PUT")))
	cmd := exec.CommandContext(m.t.Context(), "sh", request.Args...)
	for _, variable := range request.Env {
		cmd.Env = append(cmd.Env, variable.Name+"="+variable.Value)
	}
	switch {
	case configuration.Refuse:
		http.Error(w, `{"error":{"code":"NotFound","message":"no such project","details":[{"message":"see the log"}]}}`, http.StatusBadRequest)
		return
	case configuration.Hang:
		<-r.Context().Done()
		return
	case configuration.Stillborn:
		m.notify(id, "sessionTerminated", "")
	case configuration.Quick:
		m.run(id, cmd, configuration)()
	default:
		go m.run(id, cmd, configuration)()
	}
	// The pong shows that the notices so far have been taken in.
	m.change(func() { _ = m.socket.Ping(r.Context()) })
	w.Header().Set("Location", "http://localhost/run_session/"+id)
	w.WriteHeader(http.StatusCreated)
}

// run starts the program, and returns a function that reports on it until it has ended.
func (m *mockIDE) run(id string, cmd *exec.Cmd, configuration mockConfiguration) func() {
	output, _ := cmd.StdoutPipe()
	if err := cmd.Start(); err != nil {
		m.t.Error(err)
	}
	m.change(func() {
		m.stops[id] = func() int {
			if configuration.Delete != 0 {
				return configuration.Delete
			}
			_ = cmd.Process.Kill()
			return http.StatusOK
		}
	})
	m.notify(id, "processRestarted", fmt.Sprint(`,"pid":`, cmd.Process.Pid))
	return func() {
		for lines := bufio.NewScanner(output); lines.Scan(); {
			m.notify(id, "serviceLogs", fmt.Sprintf(`,"is_std_err":%t,"log_message":%q`, strings.HasPrefix(lines.Text(), "!"), lines.Text()))
		}
		_ = cmd.Wait()
		code := ""
		if cmd.ProcessState.Exited() {
			code = fmt.Sprint(`,"exit_code":`, cmd.ProcessState.ExitCode())
		}
		m.notify(id, "sessionTerminated", code)
	}
}
