package faults_test

import (
	"context"
	"crypto/rand"
	_ "embed"
	"fmt"
	"io"
	"net/http"
	"slices"
	"strings"
	"time"

	"google.golang.org/protobuf/types/known/durationpb"

	v1 "github.com/roost/roost/proto/roost/v1"
	"github.com/roost/roost/proto/subjects"
)

// The ledger is a sandbox with an SQLite database, under default settings. No fault of the suite
// kills the sandbox itself or takes a worker's disk, so it must lose neither a row nor its memory.
const ledgerName = "ledger"

//go:embed testdata/ledger.py
var ledgerProgram string

// ledger is what its one client has been told.
type ledger struct {
	acknowledged []string
	rows         int
	// older has the replies that came from older state than the one before.
	older []string
}

func (s *suite) createLedger() {
	s.t.Helper()
	ctx, c := s.t.Context(), s.roaming[0]
	program := &v1.ExecutableSpec{ExecutionType: v1.ExecutableSpec_SANDBOX, ExecutablePath: "python3", Args: []string{"-c", ledgerProgram}}
	_, err := c.CreateTemplate(ctx, tenant, &v1.CreateTemplateRequest{
		Metadata: &v1.Metadata{Name: ledgerName}, Spec: &v1.TemplateSpec{Access: v1.TemplateSpec_PUBLIC, Executable: program},
	})
	must(s.t, err)
	_, err = c.CreateActor(ctx, tenant, &v1.CreateActorRequest{Metadata: &v1.Metadata{Name: ledgerName}, Spec: &v1.ActorSpec{Template: ledgerName}})
	must(s.t, err)
}

// askLedger reports whether the program answered.
func (c caller) askLedger(method, path string) (string, bool) {
	request, err := http.NewRequestWithContext(c.w.t.Context(), method, c.someServer().RouterURL+path, http.NoBody)
	if !c.expect(err) {
		return "", false
	}
	request.Header.Set(subjects.HeaderActor, tenant+"/"+ledgerName)
	answer, err := oneRequestEach.Do(request)
	if err != nil {
		return "", false
	}
	text, err := io.ReadAll(answer.Body)
	_ = answer.Body.Close()
	return string(text), err == nil && answer.StatusCode == http.StatusOK
}

func (c caller) insertRow() {
	defer time.Sleep(5 * pace)
	id, l := rand.Text(), &c.ledger
	reply, answered := c.askLedger(http.MethodPost, "/"+id)
	if !answered {
		return
	}
	var rows, inMemory int
	if _, err := fmt.Sscan(reply, &rows, &inMemory); err != nil || rows <= l.rows || inMemory != rows {
		l.older = append(l.older, fmt.Sprintf("rows and memory were at %q after %d", reply, l.rows))
	}
	l.acknowledged, l.rows = append(l.acknowledged, id), rows
}

// saveLedger pauses it, suspends it or takes a snapshot of it. A fault or a request may well come between.
func (c caller) saveLedger() {
	ctx, cancel := context.WithTimeout(c.lasting, 3*tryTimeout)
	defer cancel()
	through, wait := c.someServer().own, durationpb.New(2*tryTimeout)
	switch c.random.IntN(3) {
	case 0:
		_, _ = through.PauseActor(ctx, tenant, &v1.PauseActorRequest{Name: ledgerName, Wait: wait})
	case 1:
		_, _ = through.SuspendActor(ctx, tenant, &v1.SuspendActorRequest{Name: ledgerName, Wait: wait})
	default:
		_, _ = through.SnapshotActor(ctx, tenant, &v1.SnapshotActorRequest{Name: ledgerName, Wait: wait, Automatic: true})
	}
	time.Sleep(100 * pace)
}

// judgeLedger comes after a round's load has ended. It takes the ledger through one more sleep, and then reads all of it.
func (s *suite) judgeLedger(f fault) {
	s.t.Helper()
	last := caller{load: s.load, random: s.random}
	insert := func() {
		goal := len(s.ledger.acknowledged) + 1
		s.await("the ledger to take a row", func() bool {
			last.insertRow()
			return len(s.ledger.acknowledged) == goal
		})
	}
	insert()
	s.await("the ledger to sleep", func() bool {
		_, err := s.roaming[0].SuspendActor(s.t.Context(), tenant, &v1.SuspendActorRequest{Name: ledgerName, Wait: durationpb.New(time.Minute)})
		return err == nil
	})
	insert()
	insert()
	var rows []string
	s.await("the ledger's rows", func() bool {
		text, answered := last.askLedger(http.MethodGet, "/")
		rows = strings.Fields(text)
		return answered
	})
	missing := slices.DeleteFunc(slices.Clone(s.ledger.acknowledged), func(id string) bool { return slices.Contains(rows, id) })
	if len(missing) > 0 {
		s.report(keptRows, "%d are missing under %s", len(missing), f.name)
	}
	for _, reply := range s.ledger.older {
		s.report(newestState, "%s, under %s", reply, f.name)
	}
	s.ledger.older = nil
}
