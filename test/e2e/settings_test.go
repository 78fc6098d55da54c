package e2e_test

import (
	"crypto/ecdsa"
	"crypto/elliptic"
	"crypto/rand"
	"crypto/tls"
	"crypto/x509"
	"crypto/x509/pkix"
	"encoding/pem"
	"fmt"
	"net/http"
	"path/filepath"
	"strings"
	"testing"
	"time"
)

func TestTheEnvironmentsLayers(t *testing.T) {
	s := serveWith(t, []string{"AMBIENT=hush{{", "A=ambient", "ROOST_LOG_LEVEL=info", "DEBUG_SESSION_TOKEN=ides-own"})
	first := writeFile(t, "first.env", "\ufeffexport A=first\r\nB=first # note\r\nPASSWORD=pa$$w0rd$X1\r\nQUOTED='a{{b'\r\nROOST_TOKEN=mine\r\n")
	second := writeFile(t, "second.env", "B=second\nC=second\nWHO={{.Tenant}}/{{.Name}}\n")
	layers := fmt.Sprintf(`"envFiles":[%q,%q],"env":[{"name":"C","value":"$A"}],`, first, second)
	const own = "A=first\nB=second\nC=$A\nPASSWORD=pa$$w0rd$X1\nQUOTED=a{{b\nWHO=default/"
	equal(t, s.output("alone", spec(layers+`"ambientEnvironment":{"behavior":"DoNotInherit"},`, "env")), own+"alone")
	equal(t, s.output("empty", spec(`"ambientEnvironment":{"behavior":"do_not_inherit"},`, "env")), "")
	contains(t, s.logs("alone", "source=system"), first+":5: ROOST_TOKEN is left out", first+":3: a $NAME stays")

	inherited := s.output("heir", spec(layers, "env"))
	contains(t, inherited, "A=first\nAMBIENT=hush{{\n")
	equal(t, strings.Contains(inherited, "ROOST_") || strings.Contains(inherited, "DEBUG_SESSION"), false)
	shown := string(s.get("/v1/changes?after=0&name=heir"))
	contains(t, shown, `{"name":"A","value":"first"},{"name":"AMBIENT","inherited":true}`)
	equal(t, strings.Contains(shown, "hush"), false)

	dir := t.TempDir()
	equal(t, s.output("there", shell(fmt.Sprintf(`"workingDirectory":%q,`, dir), `pwd -P; printenv PWD`)), dir+"\n"+dir)
}

func TestAProgramNeverStartsWithHalfItsSettings(t *testing.T) {
	s := serve(t)
	trace, _ := flagFile(t)
	good, malformed, badTemplate := writeFile(t, "good", "A=1\n"), writeFile(t, "bad", "A=1\n\nsecret\n"), writeFile(t, "sub", "A=1\nB={{portFor}}\n")
	files := func(paths ...string) string {
		return spec(`"envFiles":["`+strings.Join(paths, `","`)+`"],`, "touch", trace)
	}
	s.execute("db", spec(`"ports":[{"name":"sql"},{"name":"admin"}],`, "sleep", "600"))
	cases := map[string]string{
		files(good, good+".none"): "the env file " + good + ".none does not exist",
		files(malformed, good):    malformed + ":3: the line is not NAME=value",
		files(badTemplate):        badTemplate + ":2: bad substitution",
		spec(`"env":[{"name":"P","value":"{{ porFor \"db\" }}"}],`, "touch", trace):                     `env P: bad substitution: function "porFor" not defined`,
		spec("", "touch", trace, `{{portFor "none"}}`, "{{.Nothing}}"):                                  "args[2]: bad substitution",
		spec("", "touch", trace, "{{.Labels.none}}"):                                                    `no entry for key "none"`,
		spec("", "touch", trace, `{{portFor "db/sqll"}}`):                                               `executable "db" has no port "sqll"; did you mean "sql"?`,
		spec("", "touch", trace, `{{portFor "db"}}`):                                                    "one must be named",
		spec("", "touch", trace, "{{if 1}}{{range 99999999999}}{{end}}{{end}}"):                         "are not allowed",
		spec(`"workingDirectory":"/no/such",`, "touch", trace):                                          "the working directory /no/such does not exist",
		spec(`"pemCertificates":{"certificates":[{"thumbprint":"t","contents":"x"}]},`, "touch", trace): `certificate "t": its contents are not PEM`,
		spec("", "no-such-program"):                                                                     `"no-such-program" is not found on the worker's PATH`,
		spec("", writeFile(t, "crlf", "#!/bin/sh\r\ntrue\r\n")):                                         "ends in CRLF",
		spec("", writeFile(t, "plain", "true\n")):                                                       "must start with #!",
		spec("", t.TempDir()): "execute permission",
	}
	count := 0
	for given, cause := range cases {
		count++
		name := fmt.Sprint("r", count)
		contains(t, s.execute(name, given).pick("state", "healthStatus", "message"), "FAILED_TO_START UNHEALTHY", cause)
		contains(t, s.logs(name, "source=system&follow=true"), cause)
	}
	hidden := s.execute("hidden", files(writeFile(t, "password", "P=a{{secret}}")))
	equal(t, hidden.at("state") == "FAILED_TO_START" && !strings.Contains(string(hidden), "secret"), true)
	annotated := s.do("default.executable.create", `{"metadata":{"name":"x","annotations":{"service-producer":"{"}},"wait":"80s","spec":`+spec("", "touch", trace)+`}`)
	contains(t, annotated.pick("executable.status.state", "executable.status.message"), "FAILED_TO_START the annotation service-producer is malformed")
	equal(t, exists(trace), false)
}

// served is the fields of a spec under which the guest listens on the port "http".
const served = `"workingDirectory":"/","env":[{"name":"HOST","value":"{{addressForServing \"http\"}}"},{"name":"PORT","value":"{{- portForServing \"http\" -}}"}],"stopGracePeriod":"0s",`

func TestPortsAreChosenOnceAndPassedOn(t *testing.T) {
	s := serve(t)
	s.submit("client", spec("", "echo", `{{addressFor "web"}}:{{portFor "web/http"}}`))
	s.awaitRun("client", "message", "does not exist yet")
	web := s.execute("web", spec(served, program("guest"), `{{portForServing "http"}}`, `{{portForServing "other"}}`))
	port, other := web.at("ports.0.port"), web.at("ports.1.port")
	equal(t, web.pick("effectiveArgs.0", "effectiveArgs.1", "ports.0.name", "ports.0.address"), port+" "+other+" http localhost")
	equal(t, port != other, true)
	equal(t, s.logs("client", "follow=true"), "localhost:"+port)
	await(t, "the program to listen", func() bool { return s.fetch(http.MethodGet, "http://localhost:"+port+"/pid", "") == ok(web.at("pid")) })

	s.do("default.executable.create", `{"metadata":{"name":"fixed","annotations":{"service-producer":"[{\"serviceName\":\"a\",\"port\":4711,\"address\":\"0.0.0.0\"}]"}},"spec":`+
		shell(`"ports":[{"name":"b","protocol":"udp","address":"127.0.0.1"}],`, `echo {{addressForServing "a"}}:{{portForServing "a"}}; exec sleep 600`)+`}`)
	equal(t, s.firstLine("fixed"), "0.0.0.0:4711")
	equal(t, s.output("user", spec("", "echo", `{{addressFor "fixed/a"}}:{{portFor "fixed/a"}}`)), "127.0.0.1:4711")
}

func TestActorsGetTheSameSettings(t *testing.T) {
	s := serve(t)
	file := writeFile(t, "env", "DB={{portFor \"db\"}}\r\nPORT=1\r\n")
	s.actorOf("a", "", spec(fmt.Sprintf(`"envFiles":[%q],"ambientEnvironment":{"behavior":"DoNotInherit"},`, file), program("guest"), "{{.Name}}", `{{portForServing "http"}}`))
	reply := s.routeLater("a", "/")
	s.awaitState("a", "RESUMING")
	db := s.execute("db", spec(`"ports":[{"name":"sql"}],`, "sleep", "600"))
	seen := (<-reply).body
	equal(t, seen.pick("Args.0", "Env.0", "Env.1", "Env.2"), "a DB="+db.at("ports.0.port")+" HOST=127.0.0.1 PORT="+seen.at("Args.1"))

	s.actorOf("lonely", `"startTimeout":"1s",`, spec("", program("guest"), `{{portFor "none"}}`))
	contains(t, s.actorVerb("resume", "lonely").at("error.message"), `still waiting for the port of executable "none"`)
}

// localhostCertificate is self-signed.
func localhostCertificate(t *testing.T) (_ tls.Certificate, pemText string) {
	t.Helper()
	key, err := ecdsa.GenerateKey(elliptic.P256(), rand.Reader)
	must(t, err)
	template := &x509.Certificate{Subject: pkix.Name{CommonName: "test"}, DNSNames: []string{"localhost"}, NotAfter: time.Now().Add(time.Hour)}
	der, err := x509.CreateCertificate(rand.Reader, template, template, key.Public(), key)
	must(t, err)
	return tls.Certificate{Certificate: [][]byte{der}, PrivateKey: key}, string(pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: der}))
}

func TestCertificatesAreThereAtTheStartAndGoWithTheRun(t *testing.T) {
	s := serve(t)
	_, text := localhostCertificate(t)
	given := fmt.Sprintf(`"pemCertificates":{"continueOnError":true,"certificates":[{"thumbprint":"bad","contents":"x"},{"thumbprint":"AB12","contents":%q}]},`, text)
	equal(t, s.output("job", spec(given, "cat", "{{.CertificateDirectory}}/cert.pem", "{{.CertificateDirectory}}/certs/AB12.pem"))+"\n", text+text)
	contains(t, s.logs("job", "source=system"), `left out certificate "bad"`)
	folder := s.runStatus("job").at("certificateDirectory")
	links, err := filepath.Glob(folder + "/certs/????????.0")
	must(t, err)
	equal(t, len(links), 1)
	s.runVerb("delete", "job")
	equal(t, exists(folder), false)
}
