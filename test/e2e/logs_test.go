package e2e_test

import (
	"bufio"
	"io"
	"net/http"
	"os"
	"path/filepath"
	"regexp"
	"testing"
)

func TestLogOptions(t *testing.T) {
	s := serve(t)
	s.output("job", shell("", `seq 5; echo '<b>' >&2`))
	for query, want := range map[string]string{
		"source=STDERR":                "<b>",
		"source=startup_stdout":        "",
		"tail=2":                       "4\n5",
		"tail=3&limit=1":               "3",
		"skip=1&limit=2":               "2\n3",
		"skip=9&follow=true":           "",
		"offset=8":                     "5",
		"tail=1&line_numbers=true":     "5 5",
		"follow=1&tail=1000000&skip=0": "1\n2\n3\n4\n5",
	} {
		equal(t, query+": "+s.logs("job", query), query+": "+want)
	}
	equal(t, regexp.MustCompile(`^\d{4}-\d\d-\d\dT[\d:.]{12}Z 5$`).MatchString(s.logs("job", "tail=1&timestamps=true")), true)
	contains(t, s.logs("job", "source=system"), "started as PROCESS", "exited with code 0")
	for query, field := range map[string]string{
		"limit=0": "limit", "limit=1&follow=true": "limit", "tail=0": "tail", "tail=1000001": "tail", "skip=-1": "skip", "skip=1&tail=1": "skip",
		"source=both": "source", "tial=1": "tial",
	} {
		reply := s.api(http.MethodGet, executables+"job/logs?"+query, "")
		equal(t, reply.body.pick("error.code", "error.fields.0.path"), "INVALID_ARGUMENT "+field)
	}
	equal(t, s.fetch(http.MethodGet, s.HTTPURL+executables+"job/logs", "").status, http.StatusUnauthorized)
}

func TestAFollowerGetsEachPieceAsItComesAndEndsWithTheRun(t *testing.T) {
	s := serve(t)
	flag, raise := flagFile(t)
	s.execute("job", shell("", `printf 'name? '; `+awaitFlag(flag)+`printf 'bye\377'`))
	reply, err := open(t.Context(), http.MethodGet, s.HTTPURL+executables+"job/logs?follow=true", nil, "Authorization", "Bearer "+s.Token)
	must(t, err)
	defer func() { must(t, reply.Body.Close()) }()
	equal(t, reply.Header.Get("Content-Type"), "text/plain; charset=utf-8")
	body := bufio.NewReader(reply.Body)
	prompt, err := body.ReadString(' ')
	must(t, err)
	raise()
	rest, err := io.ReadAll(body)
	must(t, err)
	equal(t, prompt+string(rest), "name? bye\xff")
	equal(t, s.runStatus("job").at("state"), "FINISHED")
}

func TestLogsAreRotatedAtTheirCap(t *testing.T) {
	s := serve(t, "--program-log-bytes", "4096")
	s.output("job", spec("", "seq", "20000"))
	s.actor("a", "", "sh", "-c", `seq 20000; exec "$0"`, program("guest"))
	s.actorVerb("resume", "a")
	await(t, "the actor's output", func() bool { return s.get("/v1/tenants/default/actors/a/logs?tail=1") == "20000" })
	equal(t, s.logs("job", "tail=1&lineNumbers=true"), "20000 20000")
	for _, kind := range []string{"executables", "actors"} {
		files := s.files(filepath.Join("worker", kind, "*", "stdout.*.log"))
		equal(t, len(files), 2)
		for _, file := range files {
			info, err := os.Stat(file)
			must(t, err)
			equal(t, info.Size() <= 4096 && info.Mode() == 0o600, true)
		}
	}
}
