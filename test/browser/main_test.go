// Package browser_test drives the console of the real binary in headless Chromium. It is a
// module of its own, so that the product does not depend on the browser's driver.
package browser_test

import (
	"cmp"
	"context"
	"errors"
	"log"
	"os"
	"os/exec"
	"path/filepath"
	"testing"
	"time"
)

// waitTimeout bounds every wait for something that should happen.
const waitTimeout = 90 * time.Second

// chromium is empty if there is none.
var chromium, bin string

func TestMain(m *testing.M) {
	var err error
	if chromium, err = exec.LookPath(cmp.Or(os.Getenv("CHROMIUM"), "chromium")); err != nil {
		if os.Getenv("REQUIRE_BROWSER") == "1" {
			log.Fatalf("REQUIRE_BROWSER is set: %v", err)
		}
		m.Run()
		return
	}
	if bin, err = os.MkdirTemp("", "roost-browser"); err != nil {
		log.Fatal(err)
	}
	build := exec.CommandContext(context.Background(), "go", "build", "-C", "../..", "-o", bin, "./cmd/roost", "./docs/examples/counter")
	build.Env, build.Stderr = append(os.Environ(), "CGO_ENABLED=0"), os.Stderr
	if err = build.Run(); err == nil {
		m.Run()
	}
	if err := errors.Join(err, os.RemoveAll(bin)); err != nil {
		log.Fatal(err)
	}
}

func program(name string) string { return filepath.Join(bin, name) }

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func equal[T comparable](t *testing.T, got, want T) {
	t.Helper()
	if got != want {
		t.Fatalf("got %v, want %v", got, want)
	}
}

// eventually reports whether done came true in time.
func eventually(done func() bool) bool {
	poll := time.NewTicker(25 * time.Millisecond)
	defer poll.Stop()
	for giveUp := time.Now().Add(waitTimeout); !done(); <-poll.C {
		if time.Now().After(giveUp) {
			return false
		}
	}
	return true
}
