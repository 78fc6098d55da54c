package server

import (
	"bufio"
	"context"
	"errors"
	"net/http"
	"sync"
	"time"

	"go.uber.org/zap"

	"github.com/roost/roost/cmd/roost/internal/backup"
	"github.com/roost/roost/events"
	"github.com/roost/roost/proto/apierr"
	"github.com/roost/roost/proto/codec"
	"github.com/roost/roost/proto/respond"
	v1 "github.com/roost/roost/proto/roost/v1"
	"github.com/roost/roost/proto/subjects"
)

// backupPatience is how long a caller may take no bytes, during which nothing is erased from the store.
const backupPatience = 5 * time.Minute

// backupHandler streams one backup at a time, until serving ends.
func (s *server) backupHandler(serving context.Context) http.HandlerFunc {
	var busy sync.Mutex
	return func(w http.ResponseWriter, r *http.Request) {
		switch {
		case r.Method != http.MethodPost:
			respond.WrongMethod(w, http.MethodPost)
			return
		case !busy.TryLock():
			respond.Failure(codec.JSON, apierr.New(v1.Error_ABORTED, "another backup is under way")).ToHTTP(w)
			return
		}
		defer busy.Unlock()
		ctx, cancel := context.WithCancel(r.Context())
		defer cancel()
		defer context.AfterFunc(serving, cancel)()
		s.backup(ctx, w)
	}
}

func (s *server) backup(ctx context.Context, w http.ResponseWriter) {
	body := &backupBody{w: w, controller: http.NewResponseController(w)}
	defer func() { _ = body.controller.SetWriteDeadline(time.Time{}) }() // a closed connection needs none
	buffered := bufio.NewWriterSize(body, 256<<10)
	err := backup.Write(ctx, buffered, backup.Source{
		Log: s.storage.log, Store: s.storage.blobs, Keys: s.keys.Export, ListPath: s.settings.DataDir.BackupList(),
		Head: func(ctx context.Context) (events.Head, error) {
			err := errors.Join(s.checkStore(ctx), s.catchUp(ctx))
			return s.store.Head(), err
		},
	})
	if err == nil || body.begun {
		err = errors.Join(err, buffered.Flush(), body.controller.Flush())
	}
	if err == nil {
		s.logger.Info("a backup was taken")
		return
	}
	if s.logger.Warn("a backup failed", zap.Error(err)); body.begun {
		panic(http.ErrAbortHandler) // so that no client takes what it has for the whole
	}
	if errors.Is(err, events.ErrDamaged) {
		err = apierr.New(v1.Error_DATA_LOSS, "%v", err)
	}
	respond.Failure(codec.JSON, err).ToHTTP(w)
}

type backupBody struct {
	w          http.ResponseWriter
	controller *http.ResponseController
	begun      bool
}

func (b *backupBody) Write(data []byte) (int, error) {
	if !b.begun {
		b.begun = true
		b.w.Header().Set(subjects.HeaderContentType, "application/x-tar")
		b.w.Header().Set("Cache-Control", "no-store")
	}
	if err := b.controller.SetWriteDeadline(time.Now().Add(backupPatience)); err != nil {
		return 0, err
	}
	return b.w.Write(data)
}
