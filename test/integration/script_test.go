package integration_test

import (
	"cmp"
	"encoding/json"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"testing"

	"github.com/roost/roost/projections"
	"github.com/roost/roost/proto/apierr"
	"github.com/roost/roost/proto/codec"
	"github.com/roost/roost/proto/kinds"
	v1 "github.com/roost/roost/proto/roost/v1"
	"github.com/roost/roost/proto/subjects"
)

// Each line of a script is a step, then => and its outcome: the events that it
// logged, "nothing", or an error's code. The steps are in step.
func TestScripts(t *testing.T) {
	files, err := filepath.Glob("testdata/*.txt")
	if err != nil || len(files) == 0 {
		t.Fatal("there are no scripts", err)
	}
	for _, file := range files {
		t.Run(filepath.Base(file), func(t *testing.T) {
			text, err := os.ReadFile(file)
			must(t, err)
			s := &script{fixture: readyFixture(t), waits: map[string]func() string{}}
			for number, line := range strings.Split(string(text), "\n") {
				step, want, isStep := strings.Cut(line, "=>")
				if !isStep {
					continue
				}
				if got := s.run(strings.Fields(step)); got != strings.TrimSpace(want) {
					t.Fatalf("%s:%d: %s=> %s, want%s", file, number+1, step, got, want)
				}
			}
			_, err = s.store.Verify(t.Context())
			must(t, err)
		})
	}
}

type script struct {
	*fixture
	waits map[string]func() string
}

func (s *script) run(words []string) string {
	before := s.store.Head().Position
	if outcome := s.step(words[0], append(words[1:], "", "", "")); outcome != "" {
		return outcome
	}
	page, err := s.store.Changes(before, projections.ChangeFilter{}, 0)
	must(s.t, err)
	var types []string
	for _, change := range page.Changes {
		var message v1.Change
		must(s.t, codec.Protobuf.Decode(change.Wire, &message, &apierr.Faults{}))
		types = append(types, message.GetType())
	}
	return cmp.Or(strings.Join(types, " "), "nothing")
}

// step returns "" if its outcome is the events that it logged.
func (s *script) step(verb string, args []string) string {
	name := args[0]
	switch verb {
	case "create": // NAME [WORKER]
		selector := ""
		if args[1] != "" {
			selector = `,"workerSelector":{"matchLabels":{"name":"` + args[1] + `"}}`
		}
		return codeOf(s.request("acme.actor.create", "", `{"metadata":{"name":"`+name+`"},"spec":{"template":"t"`+selector+`}}`)())
	case "resume", "pause", "suspend", "revert", "delete", "snapshot", "salvage", "release": // NAME [force | wait=DURATION as LABEL]
		return s.command(verb, name, args[1], args[3])
	case "save": // as snapshot, for an automatic one
		return s.command("snapshot", name, args[1], args[3], `"automatic":true`)
	case "fork": // NAME FROM as LABEL
		return s.command(verb, name, "wait=1h", args[3], `"from":"`+args[1]+`"`)
	case "delete-snapshot": // ACTOR INDEX
		index, _ := strconv.Atoi(args[1])
		return codeOf(s.request("acme.snapshot.delete", "", `{"name":"`+s.actor(name).GetStatus().GetSnapshots()[index]+`"}`)())
	case "reply": // LABEL
		return cmp.Or(codeOf(s.waits[name]()), "OK")
	case "send": // SUBJECT BODY
		return codeOf(s.request(name, "", args[1])())
	case "place":
		return errorCode(s.send("acme", kinds.Actor, subjects.Place, &v1.PlaceActorRequest{Name: name}))
	case "report": // NAME OUTCOME [late]
		return errorCode(s.report(name, args[1], uint64(strings.Count(args[2], "late"))))
	case "register": // NAME SLOTS
		slots, _ := strconv.Atoi(args[1])
		return errorCode(s.register(name, uint32(slots)))
	case "provision": // TENANT [failure [permanent]]
		return errorCode(s.reportOperation(name, &v1.ReportOperationRequest{Failure: args[1], Permanent: args[2] != ""}))
	case "operation": // VERB TENANT [TEMPLATE]
		return s.onOperation(name, args[1], args[2])
	case "advance": // TENANT
		return errorCode(s.send("", kinds.Tenant, subjects.Reconcile, &v1.ReconcileTenantRequest{Name: name}))
	case "erase": // KIND NAME
		return errorCode(s.send("", kinds.Tenant, subjects.Erase, &v1.EraseTenantRequest{Name: "acme", Kind: name, Object: args[1]}))
	case "show":
		status := s.actor(name).GetStatus()
		return strings.TrimSpace(fmt.Sprintf("%s goal=%s snapshots=%d %s",
			status.GetState(), status.GetGoal(), len(status.GetSnapshots()), status.GetWorker()))
	case "wake":
		return errorCode(s.send("acme", kinds.Actor, subjects.Wake, &v1.ResumeActorRequest{Name: name}))
	case "evacuate":
		return errorCode(s.send("acme", kinds.Actor, subjects.Evacuate, &v1.EvacuateActorRequest{Name: name}))
	case "worker": // NAME STATE
		return errorCode(s.reportWorker(name, v1.Worker_State(v1.Worker_State_value[args[1]])))
	case "run": // NAME [FIELDS]
		return codeOf(s.request("acme.executable.create", "", createRun(name, args[1]))())
	case "tell": // RUN OUTCOME [late]
		return errorCode(s.reportRun(s.runName(name), args[1], uint64(strings.Count(args[2], "late"))))
	case "ask": // VERB RUN
		return errorCode(s.sendNamed(subjects.Verb(name), s.runName(args[1])))
	case "show-run":
		return s.showRun(s.runName(name))
	case "show-set":
		return s.showSet(name)
	case "show-app":
		return s.showApplication(name)
	case "tend":
		return s.fireTimer(name)
	case "wish": // NAME FIELDS
		return s.sendSelf(name, args[1])
	case "roll": // [ACTOR]
		return errorCode(s.roll(name))
	case "show-template": // ACTOR
		return s.actor(name).GetSpec().GetTemplate()
	case "upkeep":
		return errorCode(s.send("acme", kinds.Pool, subjects.Reconcile, &v1.ReconcilePoolRequest{Name: name}))
	case "replay":
		s.stop()
		must(s.t, s.disk.RemoveAll(s.views.Dir))
		s.start()
		return ""
	}
	return "an unknown step"
}

func (s *script) command(verb, name, option, label string, fields ...string) string {
	body := strings.Join(append([]string{`{"name":"` + name + `"`}, fields...), ",")
	if option == "force" {
		body += `,"force":true`
	} else if wait, waits := strings.CutPrefix(option, "wait="); waits {
		s.waits[label] = s.request("acme.actor."+verb, "", body+`,"wait":"`+wait+`"}`)
		// Commands are decided in order, so once this is refused the command before it has been decided.
		s.request("acme.template.delete", "", `{"name":"none"}`)()
		return ""
	}
	return codeOf(s.request("acme.actor."+verb, "", body+"}")())
}

func errorCode(err error) string {
	if err == nil {
		return ""
	}
	return apierr.Code(err).String()
}

// codeOf is a reply's error code and invalid fields, or "" if it has no error.
func codeOf(reply string) string {
	var parsed struct {
		Error struct {
			Code   string
			Fields []struct{ Path string }
		}
	}
	if err := json.Unmarshal([]byte(reply), &parsed); err != nil {
		return err.Error()
	}
	var paths []string
	for _, field := range parsed.Error.Fields {
		paths = append(paths, field.Path)
	}
	slices.Sort(paths)
	return strings.TrimSpace(parsed.Error.Code + " " + strings.Join(paths, " "))
}
