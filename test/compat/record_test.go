package compat_test

import (
	"bytes"
	"encoding/json"
	"errors"
	"flag"
	"fmt"
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/roost/roost/proto/kinds"
	"github.com/roost/roost/test/internal/harness"
)

var recordName = flag.String("record", "", "store a new data directory under this name")

// stage is where a recording runs. Events hold paths, so it is the same for everyone.
const stage = "/tmp/roost-compat"

// recorder plays the scenes on a real server.
type recorder struct{ server }

func TestRecord(t *testing.T) {
	if *recordName == "" {
		t.Skip("it runs only with -record NAME")
	}
	stored := filepath.Join(stage, "stored")
	must(t, os.Mkdir(stage, 0o700))
	t.Cleanup(func() { must(t, errors.Join(makeRemovable(stage), os.RemoveAll(stage))) })
	must(t, errors.Join(os.Mkdir(stored, 0o700), os.Symlink(filepath.Join(bin, "guest"), filepath.Join(stage, "guest"))))
	os.Clearenv() // events hold a program's environment too
	home, err := os.Getwd()
	must(t, err)
	t.Chdir(stage)

	r := recorder{newServer(t, stored, stage)}
	r.LogPath = filepath.Join(stage, "server.log")
	floor := r.restoreFromBackup()
	r.playScenes()
	r.archiveLog()
	r.restart()
	token := r.makeKeepsake()
	answers := r.answers(floor)
	answers.Token = token
	if lacking := eventsMissingFrom(t, answers); len(lacking) > 0 {
		t.Fatalf("no scene brings about %s", strings.Join(lacking, ", "))
	}
	r.cli("admin", "backup", filepath.Join(stored, backupEntry))
	must(t, r.Stop())

	text, err := json.Marshal(answers)
	must(t, errors.Join(err, os.WriteFile(filepath.Join(stored, recordEntry), text, 0o600), makeRemovable(stored)))
	// The reserve is large, the views are no stored format, and without the worker's caches a wake has to read the store.
	for _, name := range []string{"reserve", "views", "worker/cache", "worker/code"} {
		must(t, os.RemoveAll(filepath.Join(r.DataDir, name)))
	}
	t.Chdir(home)
	pack(t, *recordName, stored)
}

func (r recorder) restart(flags ...string) {
	r.t.Helper()
	r.Flags = flags
	must(r.t, errors.Join(r.Stop(), r.Start(r.t.Context())))
}

// restoreFromBackup is the first scene, since no change from before it can be listed. It returns the position that the new log goes on from.
func (r recorder) restoreFromBackup() (floor string) {
	r.restart()
	r.play(`
		default template create {"metadata":{"name":"restored"},"spec":{"executable":{"executablePath":"guest"}}}
		default actor create {"metadata":{"name":"restored"},"spec":{"template":"restored"}}
		default actor resume {"name":"restored","wait":"80s"}`)
	file := filepath.Join(stage, "first-backup")
	r.cli("admin", "backup", file)
	must(r.t, errors.Join(r.Stop(), makeRemovable(r.DataDir), os.RemoveAll(r.DataDir)))
	r.Token = ""
	return parse[struct{ Floor string }](r.t, []byte(r.cli("admin", "restore", file, "-o", "json"))).Floor
}

// archiveLog moves the commits so far to a segment. Those that follow stay in the stream.
func (r recorder) archiveLog() {
	r.restart("--archive-after", "1ms", "--archive-interval", "1h")
	r.await("a segment", func() bool {
		segments, _ := filepath.Glob(filepath.Join(r.DataDir, "snapshots/_log/*.segment"))
		_, metrics := r.fetch(http.MethodGet, r.HTTPURL+"/metrics", "", "Authorization", "Bearer "+r.Token)
		return len(segments) > 0 && !bytes.Contains(metrics, []byte("\nroost_log_archived_commits 0\n"))
	})
}

func (r recorder) makeKeepsake() (token string) {
	code := filepath.Dir(r.write("code/run.sh", fmt.Sprintf("echo %s\nexec guest \"$PASSWORD\"\n", keepsakeLine)))
	r.play(`acme secret create {"metadata":{"name":"password"},"spec":{"value":"` + keepsakeSecret + `"}}`)
	r.cli("-t", "acme", "template", "create", "keepsake", "--from", code, "--secret", "PASSWORD=password", "--", "sh", "$ROOST_CODE_DIR/run.sh")
	r.play(`acme actor create {"metadata":{"name":"keepsake"},"spec":{"template":"keepsake"}}`)
	token = strings.TrimSpace(r.cli("-t", "acme", "token", "create", "caller", "--call", "keepsake"))
	for _, want := range []string{"1", "2", "3"} {
		if count := r.call(token, keepsake, "/count"); count != want {
			r.t.Fatalf("the keepsake counts %s", count)
		}
	}
	r.play(`acme actor suspend {"name":"keepsake","wait":"80s"}`)
	r.await("its logs to be stored", func() bool {
		kept, _ := filepath.Glob(filepath.Join(r.DataDir, "snapshots/*/_logs/keepsake.*"))
		return len(kept) > 0
	})
	return token
}

// answers asks again until nothing has changed meanwhile.
func (r recorder) answers(floor string) (answers record) {
	r.await("the log to rest", func() bool {
		_, position := r.list("tenants")
		answers = record{Position: position, Objects: r.objects(), Histories: map[string][]json.RawMessage{}}
		for _, event := range r.changes(floor) {
			if path := event.path(event.Kind); answers.Histories[path] == nil {
				answers.Histories[path], _ = r.list(path + "/history")
			}
		}
		_, position = r.list("tenants")
		return position == answers.Position
	})
	answers.Past = map[string]json.RawMessage{}
	for path := range answers.Objects {
		answers.Past[path] = r.api(http.MethodGet, path+"?at="+answers.Position, "")
	}
	return answers
}

func (r recorder) changes(floor string) (all []change) {
	for after := floor; ; {
		page := parse[struct {
			Items    []change
			Position string
		}](r.t, r.api(http.MethodGet, "changes?after="+after, ""))
		if page.Position == after {
			return all
		}
		all, after = append(all, page.Items...), page.Position
	}
}

// play takes lines of two forms, and returns the last reply:
//
//	TENANT KIND VERB {BODY}    a command, which must succeed
//	TENANT KIND NAME EVENT...  a wait until the object's history has these events
func (r recorder) play(script string) (reply []byte) {
	r.t.Helper()
	for line := range strings.Lines(strings.TrimSpace(script)) {
		words := strings.SplitN(strings.TrimSpace(line), " ", 4)
		if strings.HasPrefix(words[3], "{") {
			reply = r.api(http.MethodPost, "commands/"+strings.Join(words[:3], "/"), words[3])
			continue
		}
		url := r.HTTPURL + "/v1/" + reference{words[0], words[2]}.path(kinds.Kind(words[1])) + "/history"
		for event := range strings.FieldsSeq(words[3]) {
			err := harness.Await(event, func() (bool, error) {
				_, reply = r.fetch(http.MethodGet, url, "", "Authorization", "Bearer "+r.Token)
				return bytes.Contains(reply, []byte(`"type":"`+event+`"`)), nil
			})
			if err != nil {
				r.t.Fatalf("%v, in %s", err, reply)
			}
		}
	}
	return reply
}

func (r recorder) await(what string, done func() bool) {
	r.t.Helper()
	must(r.t, harness.Await(what, func() (bool, error) { return done(), nil }))
}

// write returns the path of a file on the stage.
func (r recorder) write(name, content string) string {
	r.t.Helper()
	path := filepath.Join(stage, name)
	must(r.t, errors.Join(os.MkdirAll(filepath.Dir(path), 0o700), os.WriteFile(path, []byte(content), 0o600)))
	return path
}
