package e2e_test

import (
	"net/http"
	"strings"
	"testing"
)

func TestLookInsideASandbox(t *testing.T) {
	for _, where := range []string{"embedded", "remote"} {
		t.Run(where, func(t *testing.T) {
			var s *server
			if where == "embedded" {
				s = serveSandboxes(t, insideFlags...)
			} else {
				flags := append([]string{"--runsc", runsc(t)}, insideFlags[2:]...)
				s = serveWorkers(t, insideFlags...)
				s.worker("w", flags...)
			}
			s.sandboxed("", spec(boxed("")+insideEnv, "sh", "-c", "echo born; exec /guest"), "a")
			s.checkInside()
			equal(t, s.sh(`hostname; ls `+s.DataDir[:strings.LastIndex(s.DataDir, "/")]+` 2>/dev/null`).at("stdout"), "sandbox\n")
			s.route("a", "/health")
			s.reach("suspend", "a")
			equal(t, s.get(actorA+"/logs"), "born\nprobed")
		})
	}
}

func TestAnUntrustedTenantLooksOnlyInsideSandboxes(t *testing.T) {
	s := serveSandboxes(t)
	s.tenant("acme", "")
	own := s.as(s.token("acme", `"scope":"WRITE","tenant":"acme"`))
	for name, made := range map[string]struct {
		by         *server
		more, spec string
	}{
		"process": {s, "", spec("", program("guest"))},
		"mounted": {s, "", guestBox()},
		"probed":  {s, "", spec(boxed("")+`"healthProbes":[{"name":"p","type":"EXECUTABLE","executableProbe":{"executableTemplate":{"executablePath":"true","envFiles":["/dev/null"]}}}],`, "/guest")},
		"plain": {own, `"resources":{"limits":{"disk":"1Mi"}},`, spec(`"executionType":"SANDBOX",`,
			"python3", "-c", "import os,socket,time; s=socket.create_server(('',int(os.environ['PORT']))); time.sleep(300)")},
	} {
		made.by.do("acme.template.create", `{"metadata":{"name":"`+name+`"},"wait":"80s","spec":{`+made.more+`"executable":`+made.spec+`}}`)
		made.by.do("acme.actor.create", createBody(name, name))
	}
	const actors = "/v1/tenants/acme/actors/"
	for _, name := range []string{"process", "probed"} {
		for route, method := range map[string]string{"/exec?command=true": http.MethodPost, "/files": http.MethodGet, "/files?path=x": http.MethodPut} {
			contains(t, own.api(method, actors+name+route, "").body.pick("error.code", "error.message"), "PERMISSION_DENIED", "is not trusted")
		}
	}
	equal(t, own.api(http.MethodPut, actors+"mounted/files?path=x", "mine").status, http.StatusOK)
	equal(t, own.api(http.MethodPost, actors+"mounted/exec?command=cat&command=x", "").body.at("stdout"), "mine")
	contains(t, own.api(http.MethodPost, actors+"mounted/exec?command=chmod&command=700&command=/guest", "").body.at("stderr"), "Read-only file system")
	equal(t, own.api(http.MethodPut, actors+"plain/files?path=x", "small").status, http.StatusOK)
	equal(t, own.api(http.MethodPost, actors+"plain/exec?command=cat&command=x", "").body.at("stdout"), "small")
	contains(t, own.api(http.MethodPut, actors+"plain/files?path=x", strings.Repeat("x", 1<<20), "Expect", "100-continue").body.at("error.message"), "the actor's disk limit")
}
