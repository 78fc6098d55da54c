package process

import (
	"bufio"
	"errors"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/prometheus/procfs"
)

// start runs a script and returns the pids on the first line that it prints.
func start(t *testing.T, script string) (p *Process, record string, pids []int) {
	t.Helper()
	from, to, err := os.Pipe()
	if err != nil {
		t.Fatal(err)
	}
	dir := t.TempDir()
	record = filepath.Join(dir, "record")
	if p, err = Start(Spec{Path: "sh", Args: []string{"-c", script}, Env: os.Environ(), Dir: dir, Output: to, Record: record}); err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { _, _ = p.Stop(t.Context(), 0), from.Close() })
	if err := errors.Join(to.Close(), from.SetReadDeadline(time.Now().Add(time.Minute))); err != nil {
		t.Fatal(err)
	}
	line, err := bufio.NewReader(from).ReadString('\n')
	if err != nil {
		t.Fatal(err)
	}
	for word := range strings.FieldsSeq(line) {
		pid, _ := strconv.Atoi(word)
		pids = append(pids, pid)
	}
	return p, record, pids
}

func living(pids []int) (count int) {
	for _, pid := range pids {
		if proc, err := procfs.NewProc(pid); err == nil {
			if stat, err := proc.Stat(); err == nil && stat.State != "Z" {
				count++
			}
		}
	}
	return count
}

// The leader ignores SIGTERM; one child has no environment, and one a session of its own.
const stubborn = `trap "" TERM; env -i sleep 600 & a=$!; setsid sh -c "echo $$ $a \$\$; exec sleep 600" & wait`

func TestStopEndsTheWholeTree(t *testing.T) {
	p, _, pids := start(t, stubborn)
	if living(pids) != 3 {
		t.Fatalf("not all of %v live", pids)
	}
	if err := p.Stop(t.Context(), 50*time.Millisecond); err != nil || living(pids) > 0 {
		t.Errorf("%d processes are left: %v", living(pids), err)
	}
	if <-p.Exited(); p.Exit() != "was ended by SIGKILL" {
		t.Errorf("it %s", p.Exit())
	}
}

func TestAChildMaySaveAfterItsWrapperHasGone(t *testing.T) {
	p, record, _ := start(t, `sh -c 'trap "while kill -0 $PPID; do :; done 2>&-; touch saved; exit" TERM; echo $$; while :; do sleep 1 & wait; done' & wait`)
	if err := p.Stop(t.Context(), time.Minute); err != nil {
		t.Fatal(err)
	}
	if _, err := os.Stat(filepath.Join(filepath.Dir(record), "saved")); err != nil {
		t.Error(err)
	}
}

func TestLeftoversAreFoundByTheirRecord(t *testing.T) {
	_, record, pids := start(t, stubborn)
	if err := EndLeftovers(t.Context(), record, time.Millisecond); err != nil || living(pids) > 0 {
		t.Errorf("%d processes are left: %v", living(pids), err)
	}
}

func TestAReusedPidIsLeftAlone(t *testing.T) {
	p, record, pids := start(t, `echo $$; exec sleep 600`)
	earlier := tree{RunID: "earlier", Boot: bootID(), Leader: p.tree.Leader, Started: p.tree.Started - 1}
	lastBoot := tree{RunID: "earlier", Boot: "last", Leader: p.tree.Leader, Started: p.tree.Started}
	for _, stale := range []tree{earlier, lastBoot} {
		if err := errors.Join(stale.save(record), EndLeftovers(t.Context(), record, 0)); err != nil || living(pids) != 1 {
			t.Fatalf("the record %+v ended a stranger: %v", stale, err)
		}
	}
}
