package main

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"hash/crc32"
	"io"
	"net"
	"net/http"
	"os"
	"path/filepath"
	"strconv"
	"sync"
	"syscall"
	"time"
)

// memory is never written to a file.
type memory struct {
	mu      sync.Mutex
	count   int
	ballast [][]byte
	held    []*os.File
}

// handleSandboxTests adds the routes under /do/. Each takes ?arg=, and answers with a value or "error: …".
func handleSandboxTests() {
	m, born := &memory{}, rand.Text()
	for name, do := range map[string]func(arg string) (string, error){
		"born": func(string) (string, error) { return born, nil },
		"user": func(string) (string, error) { return fmt.Sprint(os.Getuid(), ":", os.Getgid()), nil },
		"name": func(string) (string, error) { return read(filepath.Join(os.Getenv("ROOST_IDENTITY_DIR"), "actor")) },
		"read": read, "fetch": fetch, "lookup": lookUp, "spawn": spawn, "spin": spin,
		"write": func(path string) (string, error) { return "written", os.WriteFile(path, []byte("written"), 0o600) },
		"add":   m.add, "grow": m.grow, "sum": m.sum, "hold": m.hold,
		"fill": func(path string) (string, error) { return m.fill(path, false) },
		"hide": func(path string) (string, error) { return m.fill(path, true) },
	} {
		http.HandleFunc("/do/"+name, func(w http.ResponseWriter, r *http.Request) {
			m.mu.Lock()
			defer m.mu.Unlock()
			value, err := do(r.URL.Query().Get("arg"))
			if err != nil {
				value = "error: " + err.Error()
			}
			_, _ = io.WriteString(w, value)
		})
	}
}

func (m *memory) add(string) (string, error) {
	m.count++
	return strconv.Itoa(m.count), nil
}

// grow takes so many MiB that cannot be compressed.
func (m *memory) grow(mib string) (string, error) {
	count, err := strconv.Atoi(mib)
	for range count {
		m.ballast = append(m.ballast, make([]byte, 1<<20))
		_, _ = rand.Read(m.ballast[len(m.ballast)-1])
	}
	sum, _ := m.sum("")
	return sum, err
}

func (m *memory) sum(string) (string, error) {
	sum := crc32.NewIEEE()
	for _, piece := range m.ballast {
		_, _ = sum.Write(piece)
	}
	return fmt.Sprint(sum.Sum32()), nil
}

func (m *memory) hold(path string) (string, error) {
	file, err := os.Open(path)
	m.held = append(m.held, file)
	return "held", err
}

// fill writes 12 files of 1 MiB whose names start with the path. Hidden ones are removed and kept open.
func (m *memory) fill(path string, hidden bool) (string, error) {
	piece := make([]byte, 1<<20)
	_, _ = rand.Read(piece)
	for i := range 12 {
		file, err := os.Create(path + strconv.Itoa(i))
		if err == nil && hidden {
			err = os.Remove(file.Name())
		}
		if m.held = append(m.held, file); err == nil {
			_, err = file.Write(piece)
		}
		if err != nil {
			return "", err
		}
	}
	return "filled", nil
}

func read(path string) (string, error) {
	text, err := os.ReadFile(path)
	return string(text), err
}

// fetch returns all that a TCP server says.
func fetch(address string) (string, error) {
	dialer := net.Dialer{Timeout: 30 * time.Second}
	conn, err := dialer.Dial("tcp", address)
	if err != nil {
		return "", err
	}
	_ = conn.SetDeadline(time.Now().Add(dialer.Timeout))
	text, err := io.ReadAll(conn)
	return string(text), errors.Join(err, conn.Close())
}

func lookUp(name string) (string, error) {
	addresses, err := net.DefaultResolver.LookupNetIP(context.Background(), "ip4", name)
	return fmt.Sprint(addresses), err
}

// spawn starts up to so many processes that only wait, and says how many it could.
func spawn(count string) (string, error) {
	wanted, _ := strconv.Atoi(count)
	var pids []int
	defer func() {
		for _, pid := range pids {
			_ = syscall.Kill(pid, syscall.SIGKILL)
			_, _ = syscall.Wait4(pid, nil, 0, nil)
		}
	}()
	for range wanted {
		pid, err := syscall.ForkExec("/bin/sleep", []string{"sleep", "60"}, nil)
		if err != nil {
			return "", fmt.Errorf("after %d: %w", len(pids), err)
		}
		pids = append(pids, pid)
	}
	return count, nil
}

func spin(duration string) (string, error) {
	wanted, err := time.ParseDuration(duration)
	for began := time.Now(); time.Since(began) < wanted; { //nolint:revive // it only burns time
	}
	return "spun", err
}
