package process

import (
	"bufio"
	"errors"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"syscall"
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
	p, err = Start(Spec{Path: "sh", Args: []string{"-c", script}, Env: os.Environ(), Dir: dir, Files: [3]*os.File{to, to, to}, Record: record})
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() {
		_, _ = p.Stop(t.Context(), Stop{})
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
// gives away, one that only its tag does, and one that only its parent does.
const stubborn = `trap "" TERM
	untagged="env -i prlimit --locks=unlimited"
	a=$($untagged sleep 600 >&- & echo $!)
	b=$(env -i setsid sh -c 'echo $$; exec sleep 600 >&-' &)
	$untagged setsid sh -c "echo $$ $a $b \$\$; exec sleep 600" & wait`

func TestStopEndsTheWholeTree(t *testing.T) {
	p, _, pids := start(t, stubborn)
	if living(pids) != 4 {
		t.Fatalf("not all of %v live", pids)
	}
	if killed, err := p.Stop(t.Context(), Stop{Grace: 50 * time.Millisecond}); err != nil || !killed || living(pids) > 0 {
		t.Errorf("%d processes are left: %v", living(pids), err)
	}
	if <-p.Exited(); p.Exit().String() != "was ended by SIGKILL" {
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
		killed, err := p.Stop(t.Context(), Stop{Grace: c.grace})
		if _, unsaved := os.Stat(filepath.Join(filepath.Dir(record), "saved")); killed || errors.Join(err, unsaved) != nil {
			t.Errorf("under %s: killed %t, %v, %v", name, killed, err, unsaved)
		}
	}
}

func TestLeftoversAreFoundByTheirRecord(t *testing.T) {
	_, record, pids := start(t, stubborn)
	if err := EndLeftovers(record); err != nil || living(pids) > 0 {
		t.Errorf("%d processes are left: %v", living(pids), err)
	}
}

// Each generation lives only until it has started the next, in a session of its own.
func TestAChildThatKeepsMovingIsCaught(t *testing.T) {
	p, record, pids := start(t, `export hop='if [ $0 -gt 0 ]; then setsid sh -c "$hop" $(($0 - 1)) & else exec sleep 600; fi'
		setsid sh -c "$hop" 300 & echo $$`)
	<-p.Exited()
	if _, err := p.Stop(t.Context(), Stop{}); err != nil {
		t.Fatal(pids, err)
	}
	procs, err := procfs.AllProcs()
	for _, proc := range procs {
		if dir, _ := proc.Cwd(); dir == filepath.Dir(record) && living([]int{proc.PID}) > 0 {
			t.Errorf("process %d is left", proc.PID)
		}
	}
	if err != nil {
		t.Fatal(err)
	}
}

func TestAnExitIsKeptForTheNextWorker(t *testing.T) {
	p, record, _ := start(t, `echo $$; exit 7`)
	<-p.Exited()
	adopted, err := Adopt(record)
	if err != nil {
		t.Fatal(err)
	}
	if <-adopted.Exited(); adopted.Exit().String() != "exited with code 7" {
		t.Errorf("it %s", adopted.Exit())
	}
}

func TestARecordFromBeforeTheForkFindsOnlyItsProgram(t *testing.T) {
	start(t, `echo $$; exec sleep 600`)
	p, path, pids := start(t, `sleep 600 & echo $$; wait`)
	intent := record{identity: identity{Tag: p.tree.Tag, Boot: BootID()}}
	if err := intent.write(path, os.O_TRUNC); err != nil {
		t.Fatal(err)
	}
	adopted, err := Adopt(path)
	if err != nil || adopted.Pid() != pids[0] {
		t.Fatalf("got %+v, %v; want %v", adopted, err, pids)
	}
	if _, err := adopted.Stop(t.Context(), Stop{}); err != nil {
		t.Fatal(err)
	}
	<-p.Exited()
	if err := intent.write(path, os.O_TRUNC); err != nil {
		t.Fatal(err)
	}
	if _, err := Adopt(path); !errors.Is(err, ErrNoTrace) {
		t.Errorf("got %v", err)
	}
}

func TestAReusedPidIsLeftAlone(t *testing.T) {
	p, path, pids := start(t, `echo $$; exec sleep 600`)
	ownTags.Delete(p.tree.Tag) // as a stranger's
	earlier := identity{Tag: newTag(), Boot: BootID(), Leader: p.tree.Leader, Started: p.tree.Started - 1}
	lastBoot := identity{Tag: p.tree.Tag, Boot: "last", Leader: p.tree.Leader, Started: p.tree.Started}
	for _, stale := range []identity{earlier, lastBoot} {
		if err := errors.Join(record{identity: stale}.write(path, os.O_TRUNC), EndLeftovers(path)); err != nil || living(pids) != 1 {
			t.Fatalf("the record %+v ended a stranger: %v", stale, err)
		}
	}
}

func TestAProgramThatWasStoppedByASignalStillHearsSIGTERM(t *testing.T) {
	p, _, pids := start(t, `trap "exit 5" TERM; echo $$; while :; do sleep 0.01; done`)
	if err := syscall.Kill(pids[0], syscall.SIGSTOP); err != nil {
		t.Fatal(err)
	}
	if killed, err := p.Stop(t.Context(), Stop{Grace: time.Minute}); killed || err != nil || p.Exit().String() != "exited with code 5" {
		t.Errorf("it %s: %v", p.Exit(), err)
	}
}

func stopped(pid int) bool {
	proc, _ := procfs.NewProc(pid)
	stat, _ := proc.Stat()
	return stat.State == "T"
}

func awaitStopped(t *testing.T, pids []int, wanted bool) {
	t.Helper()
	giveUp := time.Now().Add(time.Minute)
	for _, pid := range pids {
		for ; stopped(pid) != wanted; time.Sleep(time.Millisecond) {
			if time.Now().After(giveUp) {
				t.Fatalf("process %d of %v is stopped: %t", pid, pids, !wanted)
			}
		}
	}
}

func TestEachFreezeFindsWhatHasBeenStartedSinceTheLast(t *testing.T) {
	p, record, pids := start(t, `mkfifo go late; (read line <go; (setsid sh -c 'echo $$ >late; exec sleep 600' &); exec sleep 600) & `+stubborn)
	freezeAndThaw := func() {
		for range 3 {
			if err := p.Freeze(); err != nil {
				t.Fatal(err)
			}
			awaitStopped(t, pids, true)
			p.Thaw()
			awaitStopped(t, pids, false)
		}
	}
	freezeAndThaw()
	unsent := os.WriteFile(filepath.Join(filepath.Dir(record), "go"), []byte("\n"), 0o600)
	text, unread := os.ReadFile(filepath.Join(filepath.Dir(record), "late"))
	late, err := strconv.Atoi(strings.TrimSpace(string(text)))
	if err := errors.Join(unsent, unread, err); err != nil {
		t.Fatal(err)
	}
	pids = append(pids, late)
	freezeAndThaw()
}
