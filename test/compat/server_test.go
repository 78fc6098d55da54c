// Package compat_test keeps what earlier builds stored readable. Each archive in testdata was written by
// the build of its day, and is never changed.
package compat_test

import (
	"context"
	"encoding/json"
	"errors"
	"flag"
	"io"
	"log"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"github.com/roost/roost/test/internal/harness"
)

var (
	binary = flag.String("roost", "", "the absolute path of a binary to use in place of this checkout's")
	bin    string
)

func TestMain(m *testing.M) {
	flag.Parse()
	var err error
	if bin, err = os.MkdirTemp("", "roost-compat-bin"); err != nil {
		log.Fatal(err)
	}
	ctx := context.Background()
	err = errors.Join(os.Chmod(bin, 0o755), harness.Build(ctx, "test/internal/guest", filepath.Join(bin, "guest"), false, harness.QuickLink))
	if *binary == "" {
		*binary = filepath.Join(bin, "roost")
		err = errors.Join(err, harness.Build(ctx, "cmd/roost", *binary, false, harness.QuickLink))
	}
	if err == nil {
		m.Run()
	}
	if err := errors.Join(err, os.RemoveAll(bin)); err != nil {
		log.Fatal(err)
	}
}

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// server is spoken to in plain HTTP and JSON, so that no message of this build stands between it and the record.
type server struct {
	*harness.Server
	t *testing.T
}

// newServer has its data directory in dir, and finds programs in the folder programs.
func newServer(t *testing.T, dir, programs string) server {
	t.Helper()
	s := server{t: t, Server: &harness.Server{Binary: *binary, DataDir: filepath.Join(dir, dataEntry), Env: []string{"PATH=" + programs + ":/usr/bin:/bin"}}}
	t.Cleanup(func() {
		if err := s.Stop(); err != nil || t.Failed() {
			t.Errorf("at the end: %v\nthe server's log:\n%s", err, s.Log())
		}
	})
	return s
}

// fetch takes further headers as pairs of name and value.
func (s server) fetch(method, url, body string, headers ...string) (status int, reply []byte) {
	s.t.Helper()
	ctx, cancel := context.WithTimeout(s.t.Context(), harness.Timeout)
	defer cancel()
	request, err := http.NewRequestWithContext(ctx, method, url, strings.NewReader(body))
	must(s.t, err)
	request.Close = true // a kept connection would outlive a restart
	for i := 0; i < len(headers); i += 2 {
		request.Header.Set(headers[i], headers[i+1])
	}
	response, err := http.DefaultClient.Do(request)
	must(s.t, err)
	reply, err = io.ReadAll(response.Body)
	must(s.t, errors.Join(err, response.Body.Close()))
	return response.StatusCode, reply
}

func (s server) api(method, path, body string) []byte {
	s.t.Helper()
	status, reply := s.fetch(method, s.HTTPURL+"/v1/"+path, body, "Authorization", "Bearer "+s.Token)
	if status != http.StatusOK {
		s.t.Fatalf("%s %s %s: %s", method, path, body, reply)
	}
	return reply
}

// call posts to an actor, which is named tenant/name.
func (s server) call(token, actor, path string) string {
	s.t.Helper()
	_, reply := s.fetch(http.MethodPost, s.RouterURL+path, "", "Roost-Actor", actor, "Roost-Token", token)
	return string(reply)
}

// list returns the items of all pages, and the position of the first.
func (s server) list(path string) (items []json.RawMessage, position string) {
	s.t.Helper()
	for token := ""; ; {
		page := parse[struct {
			Items                   []json.RawMessage
			NextPageToken, Position string
		}](s.t, s.api(http.MethodGet, path+"?pageToken="+token, ""))
		if items, token = append(items, page.Items...), page.NextPageToken; token == "" {
			return items, page.Position
		}
	}
}

// cli runs roost on the data directory, as the server's user.
func (s server) cli(args ...string) string {
	s.t.Helper()
	var output, notices strings.Builder
	cmd := exec.CommandContext(s.t.Context(), s.Binary, append([]string{"--data-dir", s.DataDir}, args...)...)
	cmd.Env, cmd.Stdout, cmd.Stderr = harness.Environment(), &output, &notices
	launch := s.Launch
	if launch == nil {
		launch = (*exec.Cmd).Start
	}
	must(s.t, launch(cmd))
	if err := cmd.Wait(); err != nil {
		s.t.Fatalf("roost %q: %v\n%s", args, err, &notices)
	}
	return output.String()
}

func parse[T any](t *testing.T, text []byte) (value T) {
	t.Helper()
	must(t, json.Unmarshal(text, &value))
	return value
}
