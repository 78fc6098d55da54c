// Command counter is an example actor. POST adds one to its count, and any request
// returns the count.
//
// It shows all that Roost asks of a program: listen on $HOST:$PORT, and keep what
// must last in $ROOST_DATA_DIR.
package main

import (
	"errors"
	"fmt"
	"io/fs"
	"log"
	"net"
	"net/http"
	"os"
	"path/filepath"
	"strconv"
	"sync"
	"time"
)

type counter struct {
	path string

	mu    sync.Mutex
	count int
}

func (c *counter) load() error {
	text, err := os.ReadFile(c.path)
	if errors.Is(err, fs.ErrNotExist) {
		return nil
	}
	if err == nil {
		c.count, err = strconv.Atoi(string(text))
	}
	return err
}

// add saves before it answers, so a signal at any moment loses no count that a caller saw.
func (c *counter) add() error {
	if err := os.WriteFile(c.path+".new", []byte(strconv.Itoa(c.count+1)), 0o600); err != nil {
		return err
	}
	if err := os.Rename(c.path+".new", c.path); err != nil {
		return err
	}
	c.count++
	return nil
}

func (c *counter) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if r.Method == http.MethodPost {
		if err := c.add(); err != nil {
			http.Error(w, err.Error(), http.StatusInternalServerError)
			return
		}
	}
	_, _ = fmt.Fprintln(w, c.count)
}

func main() {
	c := &counter{path: filepath.Join(os.Getenv("ROOST_DATA_DIR"), "count")}
	if err := c.load(); err != nil {
		log.Fatal(err)
	}
	server := http.Server{Addr: net.JoinHostPort(os.Getenv("HOST"), os.Getenv("PORT")), Handler: c, ReadHeaderTimeout: 10 * time.Second}
	log.Fatal(server.ListenAndServe())
}
