package process

import (
	"bufio"
	"errors"
	"os"
	"path/filepath"
	"slices"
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
	t.Cleanup(func() {
		_, _ = p.Stop(t.Context(), 0)
		_ = from.Close()
	})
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

// All ignore SIGTERM. Besides the leader there is one process that only its session
// gives away, one that only its marker does, and one that only its parent does.
const stubborn = `trap "" TERM
	a=$(env -i sleep 600 >&- & echo $!)
	b=$(setsid sh -c 'echo $$; exec sleep 600 >&-' &)
	env -i setsid sh -c "echo $$ $a $b \$\$; exec sleep 600" & wait`

func TestStopEndsTheWholeTree(t *testing.T) {
	p, _, pids := start(t, stubborn)
	if living(pids) != 4 {
		t.Fatalf("not all of %v live", pids)
	}
	if killed, err := p.Stop(t.Context(), 50*time.Millisecond); err != nil || !killed || living(pids) > 0 {
		t.Errorf("%d processes are left: %v", living(pids), err)
	}
	if <-p.Exited(); p.Exit() != "was ended by SIGKILL" {
		t.Errorf("it %s", p.Exit())
	}
}

func TestAWrappedProgramGetsOneSIGTERMAndTimeToSave(t *testing.T) {
	// The trap is undone at once, so a second SIGTERM ends the save.
	const program = `sh -c 'trap "trap - TERM; sh -c \"for i in 1 2 3 4 5 6 7 8 9; do env true; done\"; touch saved; exit" TERM; echo $$; mkfifo never; while :; do read line <>never; done'`
	for name, c := range map[string]struct {
		wrapper string
		grace   time.Duration
	}{
		"one that dies":         {program + ` & wait`, time.Minute},
		"one that passes it on": {`trap 'env true; env true; kill $child; wait' TERM; ` + program + ` & child=$!; wait`, time.Minute},
		"one that sits on it":   {`trap : TERM; ` + program + `; :`, 6 * time.Second},
	} {
		p, record, _ := start(t, c.wrapper)
		killed, err := p.Stop(t.Context(), c.grace)
		if _, unsaved := os.Stat(filepath.Join(filepath.Dir(record), "saved")); killed || errors.Join(err, unsaved) != nil {
			t.Errorf("under %s: killed %t, %v, %v", name, killed, err, unsaved)
		}
	}
}

func TestLeftoversAreFoundByTheirRecord(t *testing.T) {
	_, record, pids := start(t, stubborn)
	if err := EndLeftovers(t.Context(), record, time.Millisecond); err != nil || living(pids) > 0 {
		t.Errorf("%d processes are left: %v", living(pids), err)
	}
}

func TestARecordFromBeforeTheForkFindsOnlyItsProgram(t *testing.T) {
	p, _, pids := start(t, `echo $$; exec sleep 600`)
	members, err := (&tree{RunID: p.tree.RunID}).members()
	if err != nil || !slices.Equal(members, pids) {
		t.Errorf("got %v, %v; want %v", members, err, pids)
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
