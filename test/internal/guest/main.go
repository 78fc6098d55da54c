// Command guest is the actor of the end-to-end tests. It keeps its count in memory
// and saves it only on SIGTERM, so a count that survives shows a gentle stop.
package main

import (
	"context"
	"encoding/json"
	"flag"
	"fmt"
	"io"
	"log"
	"net"
	"net/http"
	"os"
	"os/signal"
	"strconv"
	"sync/atomic"
	"syscall"
	"time"

	"github.com/coder/websocket"
)

func main() {
	listenAfter := flag.String("listen-after", "", "listen only once this file exists")
	exitAfter := flag.String("exit-after", "", "after SIGTERM, exit only once this file exists")
	backlog := flag.Int("backlog", 0, "listen with this backlog, and be slow to accept")
	lock := flag.String("lock", "", "lock this file, or make it a twin that ends in .doubled")
	exists := flag.String("exists", "", "only exit, with 0 if this file exists")
	flag.Parse()
	if *exists != "" {
		if _, err := os.Stat(*exists); err != nil {
			log.Fatal(err)
		}
		return
	}
	if *lock != "" {
		held, err := syscall.Open(*lock, syscall.O_CREAT|syscall.O_RDWR, 0o600)
		if err != nil || syscall.Flock(held, syscall.LOCK_EX|syscall.LOCK_NB) != nil {
			log.Fatal(os.WriteFile(*lock+".doubled", nil, 0o600))
		}
	}

	var count atomic.Int64
	if saved, err := os.ReadFile("count"); err == nil {
		number, _ := strconv.ParseInt(string(saved), 10, 64)
		count.Store(number)
	}
	terminated := make(chan os.Signal, 1)
	signal.Notify(terminated, syscall.SIGTERM)
	go func() {
		<-terminated
		if err := os.WriteFile("count", fmt.Append(nil, count.Load()), 0o600); err != nil {
			log.Fatal(err)
		}
		awaitFile(*exitAfter)
		os.Exit(0)
	}()

	http.HandleFunc("/count", func(w http.ResponseWriter, _ *http.Request) { _, _ = fmt.Fprint(w, count.Add(1)) })
	http.HandleFunc("/pid", func(w http.ResponseWriter, _ *http.Request) { _, _ = fmt.Fprint(w, os.Getpid()) })
	http.HandleFunc("/exit", func(http.ResponseWriter, *http.Request) { log.Fatal("asked to exit") })
	http.HandleFunc("/refuse", func(w http.ResponseWriter, _ *http.Request) {
		_ = http.NewResponseController(w).EnableFullDuplex()
		w.Header().Set("Connection", "close")
		w.WriteHeader(http.StatusRequestEntityTooLarge)
	})
	http.HandleFunc("/drop", func(http.ResponseWriter, *http.Request) {
		count.Add(1)
		panic(http.ErrAbortHandler)
	})
	handleSandboxTests()
	http.HandleFunc("/health", health)
	http.HandleFunc("/moved", func(w http.ResponseWriter, r *http.Request) { http.Redirect(w, r, "/health", http.StatusFound) })
	http.HandleFunc("/unmodified", func(w http.ResponseWriter, _ *http.Request) { w.WriteHeader(http.StatusNotModified) })
	http.HandleFunc("/hang", func(_ http.ResponseWriter, r *http.Request) { <-r.Context().Done() })
	http.HandleFunc("/echo", echo)
	http.HandleFunc("/socket", socket)
	http.HandleFunc("/", describe)
	awaitFile(*listenAfter)
	var config net.ListenConfig
	config.SetMultipathTCP(false) // which would hide the count of drops
	listener, err := config.Listen(context.Background(), "tcp", net.JoinHostPort(os.Getenv("HOST"), os.Getenv("PORT")))
	if err != nil {
		log.Fatal(err)
	}
	server := http.Server{ReadHeaderTimeout: time.Minute}
	if *backlog > 0 {
		server.SetKeepAlivesEnabled(false)
		log.Fatal(server.Serve(narrow(listener, *backlog)))
	}
	log.Fatal(server.Serve(listener))
}

// awaitFile gives up in the end, so that a failed test leaves no process for good.
func awaitFile(path string) {
	for began := time.Now(); path != "" && time.Since(began) < 5*time.Minute; time.Sleep(2 * time.Millisecond) {
		if _, err := os.Stat(path); err == nil {
			return
		}
	}
}

// health succeeds while the file in the header X-Flag exists. Each failure reads differently.
func health(w http.ResponseWriter, r *http.Request) {
	fmt.Println("probed")
	if _, err := os.Stat(r.Header.Get("X-Flag")); err != nil {
		http.Error(w, fmt.Sprint("not yet, at ", time.Now()), http.StatusServiceUnavailable)
	}
}

func describe(w http.ResponseWriter, r *http.Request) {
	dir, _ := os.Getwd()
	_ = json.NewEncoder(w).Encode(struct {
		URI, Host, Dir string
		Header         http.Header
		Args, Env      []string
	}{r.RequestURI, r.Host, dir, r.Header, flag.Args(), os.Environ()})
}

// echo answers each piece of the body as it arrives.
func echo(w http.ResponseWriter, r *http.Request) {
	controller := http.NewResponseController(w)
	_ = controller.EnableFullDuplex()
	for piece := make([]byte, 1024); controller.Flush() == nil; {
		n, err := r.Body.Read(piece)
		if _, _ = w.Write(piece[:n]); err != nil {
			return
		}
	}
}

func socket(w http.ResponseWriter, r *http.Request) {
	if accepted, err := websocket.Accept(w, r, nil); err == nil {
		conn := websocket.NetConn(r.Context(), accepted, websocket.MessageText)
		_, _ = io.Copy(conn, conn)
		_ = conn.Close()
	}
}
