package e2e_test

import (
	"fmt"
	"os"
	"strings"
	"testing"
)

const often = `"schedule":{"interval":"5ms","timeout":"80s"}`

func probes(each ...string) string { return `"healthProbes":[` + strings.Join(each, ",") + `],` }

func flagProbe(path, flag, schedule string) string {
	return fmt.Sprintf(`{"name":"flag","httpProbe":{"url":%q,"headers":[{"name":"X-Flag","value":%q}]},%s}`, path, flag, schedule)
}

func TestHealthFollowsTheProbes(t *testing.T) {
	s := serve(t)
	flag, raise := flagFile(t)
	url := `http://{{addressForServing "http"}}:{{portForServing "http"}}/moved`
	first := s.execute("web", spec(served+probes(flagProbe(url, flag, often), `{"name":"port","type":"tcp",`+often+`}`), program("guest")))
	equal(t, first.pick("state", "healthStatus"), "RUNNING CAUTION")
	equal(t, s.awaitRun("web", "healthProbeResults.1.outcome", "SUCCESS").at("healthStatus") != "HEALTHY", true)
	raise()
	s.awaitRun("web", "healthProbeResults.0.outcome", "SUCCESS")
	equal(t, s.runStatus("web").at("healthStatus"), "HEALTHY")

	// Many failures, each with another body, are one event and no restart.
	must(t, os.Remove(flag))
	sick := s.awaitRun("web", "healthStatus", "UNHEALTHY")
	contains(t, sick.at("healthProbeResults.0.reason"), "503 Service Unavailable: not yet")
	version, tries := s.get(executables+"web").number("metadata.version"), strings.Count(s.logs("web", ""), "probed")
	await(t, "more tries", func() bool { return strings.Count(s.logs("web", ""), "probed") > tries+20 })
	equal(t, s.get(executables+"web").number("metadata.version") <= version+1, true)
	equal(t, s.runStatus("web").pick("state", "pid"), "RUNNING "+first.at("pid"))
	equal(t, s.runVerb("stop", "web").at("healthStatus"), "CAUTION")
}

func TestEachKindOfResult(t *testing.T) {
	s := serve(t)
	flag, raise := flagFile(t)
	raise()
	s.execute("web", spec(served, program("guest")))
	await(t, "the program to listen", func() bool {
		return s.fetch("GET", "http://localhost:"+s.runStatus("web").at("ports.0.port"), "").err == nil
	})
	const web = `localhost:{{portFor \"web\"}}`
	check := func(script, schedule string) string {
		return `{"name":"p","executableProbe":{"executableTemplate":` + shell("", script) + `},` + schedule + `}`
	}
	for name, c := range map[string]struct{ probe, want string }{
		"redirect":   {`{"name":"p","httpProbe":{"url":"http://` + web + `/unmodified"}}`, "CAUTION UNKNOWN the answer is 304"},
		"slow":       {`{"name":"p","httpProbe":{"url":"http://` + web + `/hang"},"schedule":{"timeout":"50ms"}}`, "UNHEALTHY FAILURE no answer within 50ms"},
		"unresolved": {`{"name":"p","httpProbe":{"url":"http://localhost:{{portFor \"none\"}}"}}`, "CAUTION UNKNOWN waiting for the port"},
		"closed":     {`{"name":"p","tcpProbe":{}}`, "UNHEALTHY FAILURE dial tcp"},
		"open":       {`{"name":"p","tcpProbe":{"address":"` + web + `"}}`, "HEALTHY SUCCESS"},
		"unheard":    {`{"name":"p","tcpProbe":{"address":"` + web + `"}},{"name":"q","type":"TCP","schedule":{"initialDelay":"1h"}}`, "CAUTION SUCCESS"},
		"inherits":   {check(`test "$OWN" = {{portForServing "p"}} && test $(pwd) = /`, often), "HEALTHY SUCCESS"},
		"fails":      {check(`echo broken >&2; exit 2`, often), "UNHEALTHY FAILURE the probe exited with code 2: broken"},
		"hangs":      {check(`sleep 600`, `"schedule":{"timeout":"50ms"}`), "UNHEALTHY FAILURE no answer within 50ms"},
	} {
		s.execute(name, spec(`"workingDirectory":"/","env":[{"name":"OWN","value":"{{portForServing \"p\"}}"}],`+probes(c.probe), "sleep", "600"))
		got := s.awaitRun(name, "healthProbeResults", "outcome").pick("healthStatus", "healthProbeResults.0.outcome", "healthProbeResults.0.reason")
		if !strings.HasPrefix(got, c.want) {
			t.Errorf("%s: got %s, want %s", name, got, c.want)
		}
	}

	// Both pass once. Only the continuous one sees the flag go.
	once := strings.Replace(check("test -e "+flag, `"schedule":{"kind":"UntilSuccess","interval":"1ms"}`), `"p"`, `"once"`, 1)
	s.execute("both", spec(probes(once, check("test -e "+flag, `"schedule":{"interval":"200ms"}`)), "sleep", "600"))
	await(t, "both to pass", func() bool { return s.runStatus("both").at("healthStatus") == "HEALTHY" })
	must(t, os.Remove(flag))
	equal(t, s.awaitRun("both", "healthStatus", "UNHEALTHY").pick("healthProbeResults.0.outcome", "healthProbeResults.1.outcome"), "SUCCESS FAILURE")
}

func TestAnActorIsReadyOnceItsProbesSucceed(t *testing.T) {
	s := serve(t)
	flag, raise := flagFile(t)
	s.actorOf("web", "", spec(probes(flagProbe("/health", flag, often)), program("guest")))
	reply := s.routeLater("web", "/count")
	s.awaitState("web", "RESUMING")
	await(t, "a probe to fail", func() bool {
		return strings.Contains(string(s.get("/v1/tenants/default/actors/web/logs")), "probed\nprobed")
	})
	equal(t, s.status("web").at("state"), "RESUMING")
	raise()
	equal(t, <-reply, ok("1"))
	equal(t, s.status("web").pick("healthStatus", "healthProbeResults.0.outcome"), "HEALTHY SUCCESS")
	must(t, os.Remove(flag))
	await(t, "the state to change", func() bool { return s.status("web").at("healthStatus") == "UNHEALTHY" })
	equal(t, s.route("web", "/count"), ok("2"))
	equal(t, s.actorVerb("suspend", "web").at("actor.status.healthStatus"), "")

	s.actorOf("never", `"startTimeout":"3s",`, spec(probes(flagProbe("/health", flag, often)), program("guest")))
	contains(t, s.actorVerb("resume", "never").at("error.message"), `was not ready within 3s; probe "flag": the answer is 503`)
}
