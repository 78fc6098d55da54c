package demo

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"os"
	"path/filepath"
	"time"
)

// Counter is the demo's actor. Each request adds a byte to a file, and is answered with the file's length.
func Counter(ctx context.Context) error {
	dir, port := os.Getenv("ROOST_DATA_DIR"), os.Getenv("PORT")
	if dir == "" || port == "" {
		return errors.New("this is the program of the demo's actor; run `roost demo`")
	}
	tally, err := os.OpenFile(filepath.Join(dir, "tally"), os.O_WRONLY|os.O_CREATE|os.O_APPEND, 0o600)
	if err != nil {
		return err
	}
	server := &http.Server{Addr: net.JoinHostPort(os.Getenv("HOST"), port), ReadHeaderTimeout: time.Minute}
	server.Handler = http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
		_, unwritten := tally.WriteString("|")
		count, err := tally.Seek(0, io.SeekEnd)
		if err := errors.Join(unwritten, err); err != nil {
			http.Error(w, err.Error(), http.StatusInternalServerError)
			return
		}
		_, _ = fmt.Fprintln(w, count) // the caller may have left
	})
	defer context.AfterFunc(ctx, func() { _ = server.Close() })() // its error is the listener's, which is done with
	if err = server.ListenAndServe(); errors.Is(err, http.ErrServerClosed) {
		err = nil
	}
	return errors.Join(err, tally.Close())
}
