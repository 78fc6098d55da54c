package e2e_test

import (
	"os"
	"runtime"
	"testing"

	"github.com/roost/roost/test/internal/harness"
)

func TestTheDemoKeepsToItself(t *testing.T) {
	s, scratch := serve(t), t.TempDir()
	demo := s.run([]string{
		"PATH=", "TMPDIR=" + scratch, "ROOST_OUTPUT=yaml", "ROOST_CONTEXT=none", "ROOST_SLOTS=0", "ROOST_HTTP_ADDR=" + harness.Addr(s.HTTPURL),
		"ROOST_DATA_DIR=" + s.DataDir, "ROOST_NATS_URL=" + s.NATSURL, "ROOST_HTTP_URL=" + s.HTTPURL, "ROOST_TOKEN=" + s.Token,
	}, "", program("roost"), "demo")
	equal(t, demo.err, "")
	equal(t, demo.code, 0)
	contains(t, demo.out, "POST\n3\n", `actor "acme/a1" is SUSPENDED`, "POST\n4\n", `{"source":"SNAPSHOT"`)
	equal(t, len(s.get("/v1/tenants").each("metadata")), 1)
	left, err := os.ReadDir(scratch)
	must(t, err)
	equal(t, len(left), 0)

	version := doc(s.cli("version", "-o", "json").out)
	format, err := os.ReadFile(s.files("FORMAT")[0])
	must(t, err)
	equal(t, version.at("platform")+" "+version.at("formats.dataDirectory")+"\n", runtime.GOOS+"/"+runtime.GOARCH+" "+string(format))
}
