package compat_test

import (
	"fmt"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"strings"
	"syscall"

	"github.com/coder/websocket"

	"github.com/roost/roost/test/internal/harness"
	"github.com/roost/roost/test/internal/ydbmock"
)

// playScenes brings about every event. It leaves nothing that a later start would run or remove, or that needs a mock.
func (r recorder) playScenes() {
	database := &ydbmock.Cluster{}
	must(r.t, database.Serve())
	defer database.Stop()
	notices := r.mockIDE()
	r.restart("--usage-interval", "2s", "--worker-lease", "4s", "--executable-ttl", "1000000h", "--snapshot-timeout", "10s", "--provisioner-poll", "50ms",
		"--provisioners", r.write("provisioners.yaml", "provisioners: {ydb: {ydb: {endpoint: 'grpc://"+database.Addr+"'}}}"),
		"--boskos-config", r.write("boskos.yaml", "resources: [{type: project, state: free, names: [project-0]}]"))
	r.tenants(database)
	r.actors()
	r.snapshots()
	r.templates()
	r.quotas()
	r.executables(notices)
	r.pools()
	r.credentials()
	r.workers()
}

func (r recorder) tenants(database *ydbmock.Cluster) {
	database.With(func() { database.Full = true })
	creation := operationOf(r, r.play(`
		_ tenant create {"metadata":{"name":"acme","labels":{"plan":"paid"}},"spec":{"quotas":{"actors":100}},"wait":"80s"}
		_ tenant create {"metadata":{"name":"db"},"spec":{"provisioner":"ydb","resources":{"storageUnits":[{"unitKind":"ssd","count":1}]}}}`))
	r.play(`
		_ tenant db TenantWarned
		_ operation cancel {"name":"` + creation + `"}`)
	database.With(func() { database.Full = false })
	r.play(`
		_ operation retry {"name":"` + creation + `","wait":"80s"}
		_ tenant delete {"name":"db","wait":"80s"}`)
	r.cli("tenant", "create", "paused", "--host", "host", "--wait", "0")
	r.cli("tenant", "create", "host", "--shared")
	r.play(`_ tenant paused TenantProvisioned`)
}

func (r recorder) actors() {
	r.play(`
		acme template create {"metadata":{"name":"v1"},"spec":{"scope":"PUBLISHED","executable":{"executablePath":"guest","healthProbes":[{"name":"well","executableProbe":{"executableTemplate":{"executablePath":"test","args":["!","-e","sick"]}},"schedule":{"interval":"500ms"}}]}}}
		acme template create {"metadata":{"name":"v2"},"spec":{"idle":{"pauseAfter":"1h","suspendAfter":"2h"},"executable":{"executablePath":"guest"}}}
		acme actor create {"metadata":{"name":"a"},"spec":{"template":"v1"},"ttl":"1h"}
		acme actor schedule {"name":"a","noTtl":true}
		acme actor update {"name":"a","metadata":{"labels":{"app":"shop"}},"updateMask":"labels"}
		acme actor hold {"name":"a","for":"1h","wait":"80s"}`)
	r.cli("-t", "acme", "actor", "exec", "a", "--", "touch", "sick")
	r.play(`acme actor a ActorProbed ActorUsageCounted`)
	r.cli("-t", "acme", "actor", "exec", "a", "--", "rm", "sick")
	r.play(`
		acme actor release {"name":"a"}
		acme actor snapshot {"name":"a","wait":"80s"}`)
	unwanted := r.latestSnapshot("a")
	r.play(`
		acme actor snapshot {"name":"a","wait":"80s"}
		acme snapshot delete {"name":"` + unwanted + `","wait":"80s"}
		acme actor fork {"name":"live","from":"a","wait":"80s"}
		acme actor pause {"name":"a","wait":"80s"}
		acme actor restart {"name":"a","wait":"80s"}
		acme actor revert {"name":"a","wait":"80s"}
		acme actor schedule {"name":"a","wake":{"after":"1ms","hold":"1ms"}}
		acme actor a ActorWakeReached`)
	r.call(r.Token, "acme/a", "/exit")
	r.play(`
		acme actor a ActorCrashed
		acme actor resume {"name":"a","wait":"80s"}
		acme actor suspend {"name":"a","wait":"80s"}
		acme actor fork {"name":"b","from":"a"}
		acme actor resume {"name":"b","wait":"80s"}
		acme application create {"metadata":{"name":"shop"},"spec":{"components":[{"kind":"actor","name":"a"}]},"wait":"80s"}
		acme application update {"name":"shop","spec":{"components":[{"kind":"actor","name":"a"},{"kind":"actor","name":"b"}]},"wait":"80s"}
		acme application create {"metadata":{"name":"old"},"spec":{"components":[{"kind":"actor","name":"a"}]},"wait":"80s"}
		acme application delete {"name":"old","wait":"80s"}
		acme actor create {"metadata":{"name":"homeless"},"spec":{"template":"v2","workerSelector":{"matchLabels":{"zone":"none"}}}}`)
	r.fetch(http.MethodPost, r.HTTPURL+"/v1/commands/acme/actor/resume", `{"name":"homeless","wait":"10ms"}`, "Authorization", "Bearer "+r.Token)
	r.play(`acme actor homeless ActorResumeAbandoned`)
}

// quotas has a roll-out that has ended give way to another.
func (r recorder) quotas() {
	const upgrade = `small actor upgrade {"all":true,"template":"t"}`
	first := operationOf(r, r.play(`
		_ tenant create {"metadata":{"name":"small"},"spec":{"quotas":{"operations":1}},"wait":"80s"}
		small template create {"metadata":{"name":"t"},"spec":{"executable":{"executablePath":"guest"}}}
		`+upgrade))
	r.play(`_ operation ` + first + ` OperationSucceeded`)
	second := operationOf(r, r.play(upgrade))
	r.play(`
		_ operation ` + first + ` OperationDeleted
		_ operation ` + second + ` OperationSucceeded`)
}

func (r recorder) latestSnapshot(actor string) string {
	return parse[struct {
		Status struct{ LatestSnapshot string }
	}](r.t, r.api(http.MethodGet, "tenants/acme/actors/"+actor, "")).Status.LatestSnapshot
}

func (r recorder) snapshots() {
	latest := r.latestSnapshot("a")
	r.play(`
		acme tag create {"metadata":{"name":"first"},"spec":{"scope":"TENANT","snapshot":"` + latest + `"}}
		acme tag update {"name":"first","spec":{"scope":"PUBLISHED"},"updateMask":"spec.scope"}
		acme tag create {"metadata":{"name":"old"},"spec":{"scope":"TENANT","snapshot":"` + latest + `"}}
		acme tag delete {"name":"old"}
		paused actor create {"metadata":{"name":"clone"},"spec":{"template":"acme/v1","sourceTag":{"tenant":"acme","name":"first"}}}
		paused actor resume {"name":"clone","wait":"80s"}`)

	// A file in the place of a tenant's folder fails a save.
	area := filepath.Join(r.DataDir, "snapshots", parse[object](r.t, r.api(http.MethodGet, "tenants/acme", "")).Metadata.UID)
	r.await("the clone's copy", func() bool {
		return strings.Contains(string(r.api(http.MethodGet, "tenants/paused/snapshots", "")), "READY")
	})
	must(r.t, os.Rename(area, stage+"/area"))
	must(r.t, os.WriteFile(area, nil, 0o600))
	r.play(`
		acme actor snapshot {"name":"b"}
		acme actor b ActorSnapshotFailed
		acme actor fork {"name":"failed","from":"b"}
		acme actor failed ActorForkFailed`)
	must(r.t, os.Remove(area))
	must(r.t, os.Rename(stage+"/area", area))

	rollout := operationOf(r, r.play(`acme actor upgrade {"labelSelector":"app=shop","template":"v2","minReady":"1ms"}`))
	r.play(`
		_ operation ` + rollout + ` OperationSucceeded
		acme actor suspend {"name":"b","wait":"80s"}
		_ tenant update {"name":"paused","spec":{"pause":true},"updateMask":"spec.pause","wait":"80s"}
		paused actor schedule {"name":"clone","wake":{"after":"1ms"}}
		paused actor clone ActorWakeDelayed
		paused actor schedule {"name":"clone","wake":{"never":true}}`)
}

// operationOf names the one that a reply holds, or that its tenant is in.
func operationOf(r recorder, reply []byte) string {
	found := parse[struct {
		Operation object
		Tenant    struct{ Status struct{ Operation string } }
	}](r.t, reply)
	return found.Operation.Metadata.Name + found.Tenant.Status.Operation
}

// templates needs no gVisor: an image is pinned by the server, and a golden snapshot waits for a worker that has it.
func (r recorder) templates() {
	r.play(fmt.Sprintf(`
		acme template create {"metadata":{"name":"pinned"},"spec":{"snapshots":{"noGolden":true},"executable":{"executionType":"SANDBOX","sandbox":{"image":"tar:%[1]s"}}},"wait":"80s"}
		acme template create {"metadata":{"name":"broken"},"spec":{"executable":{"executionType":"SANDBOX","sandbox":{"image":"tar:%[1]s.absent"}}}}
		acme template broken TemplatePreparationFailed
		acme template create {"metadata":{"name":"waiting"},"spec":{"snapshots":{"golden":true},"executable":{"executionType":"SANDBOX","sandbox":{"image":"tar:%[1]s"}}}}
		acme template waiting TemplatePreparationDelayed
		acme template delete {"name":"waiting"}`, r.write("image.tar", "only its digest is taken")))
}

// mockIDE accepts one session, and passes on the pids that it is sent as that session's.
func (r recorder) mockIDE() chan<- int {
	pids, mux := make(chan int, 1), http.NewServeMux()
	mux.HandleFunc("GET /info", func(w http.ResponseWriter, _ *http.Request) {
		_, _ = fmt.Fprint(w, `{"protocols_supported":["2024-04-23"]}`)
	})
	mux.HandleFunc("PUT /run_session", func(w http.ResponseWriter, _ *http.Request) {
		w.Header().Set("Location", "http://localhost/run_session/s")
		w.WriteHeader(http.StatusCreated)
		pids <- noSuchPid
	})
	mux.HandleFunc("DELETE /run_session/s", func(w http.ResponseWriter, _ *http.Request) { w.WriteHeader(http.StatusNoContent) })
	mux.HandleFunc("GET /run_session/notify", func(w http.ResponseWriter, request *http.Request) {
		socket, err := websocket.Accept(w, request, nil)
		if err != nil {
			return
		}
		for ctx := socket.CloseRead(request.Context()); err == nil; {
			select {
			case pid := <-pids:
				err = socket.Write(ctx, websocket.MessageText, fmt.Appendf(nil, `{"notification_type":"processRestarted","session_id":"s","pid":%d}`, pid))
			case <-ctx.Done():
				return
			}
		}
	})
	ide := httptest.NewServer(mux)
	r.t.Cleanup(ide.Close)
	r.Env = append(r.Env, "DEBUG_SESSION_PORT="+strings.Replace(ide.URL, "http://127.0.0.1", "localhost", 1), "DEBUG_SESSION_TOKEN=token")
	return pids
}

// noSuchPid is beyond those that a kernel gives.
const noSuchPid = 5_000_000

func (r recorder) executables(idePids chan<- int) {
	r.play(`
		acme executable create {"metadata":{"name":"job"},"spec":{"executablePath":"sh","args":["-c","echo done; exit 3"]}}
		acme executable job ExecutableFinished
		acme executable create {"metadata":{"name":"absent"},"spec":{"executablePath":"no-such-program"}}
		acme executable absent ExecutableFailedToStart
		acme executable delete {"name":"absent","wait":"80s"}
		acme executable create {"metadata":{"name":"service"},"spec":{"executablePath":"sleep","args":["600"],"healthProbes":[{"name":"up","executableProbe":{"executableTemplate":{"executablePath":"true"}}}]}}
		acme executable service ExecutableProbed
		acme executable update {"name":"service","metadata":{"labels":{"tier":"web"}}}
		acme executable stop {"name":"service","wait":"80s"}
		acme replicaset create {"metadata":{"name":"flapping"},"spec":{"replicas":1,"restartPolicy":"ALWAYS","template":{"spec":{"executablePath":"true"}}}}
		acme replicaset flapping ReplicaSetRestarted ReplicaSetObserved
		acme replicaset delete {"name":"flapping","wait":"80s"}
		acme replicaset create {"metadata":{"name":"idle"},"spec":{"replicas":1,"template":{"spec":{"executablePath":"sleep","args":["600"]}}},"wait":"80s"}
		acme replicaset scale {"name":"idle","replicas":0,"wait":"80s"}
		acme executable create {"metadata":{"name":"debugged","annotations":{"executable.usvc-dev.developer.microsoft.com/launch-configurations":"[{\"type\":\"project\"}]"}},"spec":{"executionType":"IDE","executablePath":"app"}}
		acme executable debugged ExecutableStarted`)
	idePids <- noSuchPid + 1
	r.play(`
		acme executable debugged ExecutableProcessChanged
		acme executable stop {"name":"debugged","wait":"80s"}`)
}

func (r recorder) pools() {
	r.play(`
		acme pool create {"metadata":{"name":"gpus"},"spec":{}}
		acme pool update {"name":"gpus","spec":{"leaseTtl":"1h"}}
		acme item create {"metadata":{"name":"gpu-0"},"spec":{"pool":"gpus"}}
		acme pool acquire {"name":"gpus","owner":"job"}
		acme item renew {"name":"gpu-0","owner":"job","userData":{"driver":"550"}}
		acme item renew {"name":"gpu-0","owner":"job","ttl":"2h"}
		acme item delete {"name":"gpu-0"}
		acme item release {"name":"gpu-0","owner":"job"}
		acme item create {"metadata":{"name":"gpu-1"},"spec":{"pool":"gpus"}}
		acme pool acquire {"name":"gpus","owner":"job"}
		acme pool create {"metadata":{"name":"dirty"},"spec":{"minCount":1,"maxCount":1,"initialPhase":"dirty","cleaner":{},"janitor":{"executable":{"executablePath":"false"}}}}
		acme pool dirty PoolChoreFailed PoolWarned
		acme pool delete {"name":"dirty","wait":"80s"}
		acme pool create {"metadata":{"name":"warm"},"spec":{"actors":{"tag":{"name":"first"},"warm":1}}}
		acme pool acquire {"name":"warm","owner":"job","wait":"80s"}
		acme pool delete {"name":"warm"}
		acme pool reset {"name":"warm","expire":"0s"}
		acme pool warm PoolDeleted`)
	r.write("boskos.yaml", "resources: [")
	r.play(`default pool project PoolConfigChecked`)
}

func (r recorder) credentials() {
	r.play(`
		acme secret create {"metadata":{"name":"old"},"spec":{"value":"first"}}
		acme secret update {"name":"old","spec":{"value":"second"}}
		acme secret delete {"name":"old"}`)
	r.cli("token", "create", "brief", "--read", "--ttl", "1s")
	r.cli("token", "create", "old", "--write")
	r.play(`
		_ token brief TokenExpired
		_ token revoke {"name":"old"}`)
	ticket := parse[struct{ Secret string }](r.t, r.api(http.MethodPost, "console/tickets", ""))
	r.fetch(http.MethodPost, r.HTTPURL+"/v1/console/session", "", "Authorization", "Bearer "+ticket.Secret)
}

// workers has one killed, then lost, then gone while it holds a tenant's files.
func (r recorder) workers() {
	const there = `"workerSelector":{"matchLabels":{"zone":"east"}}`
	r.play(`
		_ tenant create {"metadata":{"name":"leaving"},"wait":"80s"}
		leaving executable create {"metadata":{"name":"far"},"spec":{"executablePath":"sleep","args":["600"],` + there + `}}
		acme template create {"metadata":{"name":"slow"},"spec":{"executable":{"executablePath":"guest","args":["-exit-after","` + stage + `/exit"]}}}
		acme actor create {"metadata":{"name":"slow"},"spec":{"template":"slow",` + there + `}}
		acme actor create {"metadata":{"name":"far"},"spec":{"template":"v2",` + there + `}}`)
	w := &harness.Worker{Server: r.Server, Name: "east", DataDir: filepath.Join(stage, "east"), Flags: []string{"--label", "zone=east"}, Env: r.Env[:1]}
	r.t.Cleanup(func() { must(r.t, w.Stop()) })
	must(r.t, w.Start(r.t.Context()))
	r.play(`
		leaving executable far ExecutablePlaced ExecutableStarted
		acme actor resume {"name":"far","wait":"80s"}
		acme actor resume {"name":"slow","wait":"80s"}
		acme actor suspend {"name":"slow"}`)
	r.await("the suspend to be under way", func() bool {
		counts, _ := filepath.Glob(filepath.Join(w.DataDir, "*/actors/*/data/count"))
		return len(counts) > 0
	})
	w.Kill()
	r.write("exit", "")
	must(r.t, w.Start(r.t.Context()))
	r.play(`
		acme actor slow ActorUsageInterrupted ActorSuspended
		acme actor far ActorCrashed
		acme actor resume {"name":"far","wait":"80s"}`)

	must(r.t, w.Signal(syscall.SIGSTOP))
	r.play(`
		_ worker east WorkerLost
		leaving executable far ExecutableLost
		acme actor update {"name":"far","updateMask":"spec.workerSelector"}
		acme actor resume {"name":"far","force":true,"wait":"80s"}
		acme actor suspend {"name":"far","wait":"80s"}`)
	must(r.t, w.Signal(syscall.SIGCONT))
	r.play(`acme actor far ActorSalvaged`)
	salvaged, _ := filepath.Glob(filepath.Join(w.DataDir, "*/salvage/*/*"))
	must(r.t, os.Rename(salvaged[0], stage+"/salvaged"))
	r.play(`
		acme actor salvage {"name":"far"}
		acme actor far ActorSalvageUploadFailed`)
	must(r.t, os.Rename(stage+"/salvaged", salvaged[0]))
	r.play(`
		acme actor salvage {"name":"far","wait":"80s"}
		_ worker drain {"name":"east","wait":"80s"}
		_ worker resume {"name":"east"}`)

	must(r.t, w.Stop())
	deletion := operationOf(r, r.play(`_ tenant delete {"name":"leaving","cascade":true}`))
	r.play(`
		_ operation cancel {"name":"` + deletion + `"}
		_ worker delete {"name":"east"}
		leaving secret create {"metadata":{"name":"last"},"spec":{"value":"goes with its tenant"}}
		_ operation retry {"name":"` + deletion + `","wait":"80s"}
		acme actor delete {"name":"far","wait":"80s"}`)
}
