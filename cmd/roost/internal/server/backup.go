package server

import (
	"bufio"
	"context"
	"errors"
	"net/http"
	"net/url"
	"sync"
	"time"

	"go.uber.org/zap"
	"google.golang.org/protobuf/types/known/durationpb"

	"github.com/roost/roost/cmd/roost/internal/backup"
	"github.com/roost/roost/commands"
	"github.com/roost/roost/commands/api/respond"
	"github.com/roost/roost/events"
	"github.com/roost/roost/proto/apierr"
	"github.com/roost/roost/proto/codec"
	v1 "github.com/roost/roost/proto/roost/v1"
	"github.com/roost/roost/proto/subjects"
)

// backupStallTimeout is how long a caller may stop reading a backup. Nothing is erased from the store meanwhile.
const backupStallTimeout = 5 * time.Minute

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
		saves, err := s.saveForBackup(ctx, r)
		if err != nil {
			respond.Failure(codec.JSON, err).ToHTTP(w)
			return
		}
		s.backup(ctx, w, saves)
	}
}

func readBackupRequest(r *http.Request) (*v1.BackupRequest, error) {
	var errs apierr.Faults
	parameters, err := url.ParseQuery(r.URL.RawQuery)
	errs.Check("query", err)
	request := &v1.BackupRequest{}
	codec.FillFromQuery(request, parameters, &errs)
	if request.GetWait() == nil {
		request.Wait = durationpb.New(backup.DefaultSaveWait)
	}
	if wait := request.GetWait().AsDuration(); wait < 0 || wait > commands.MaxWait {
		errs.Add("wait", "must be from 0s to %s", commands.MaxWait)
	}
	return request, errs.Err()
}

// saveForBackup refuses a backup that would lack an actor's work, unless the caller allows that.
func (s *server) saveForBackup(ctx context.Context, r *http.Request) (*backup.Saves, error) {
	request, err := readBackupRequest(r)
	if err != nil {
		return nil, err
	}
	if err := errors.Join(s.checkStore(ctx), s.shard.CatchUp(ctx)); err != nil {
		return nil, err
	}
	saver := backup.Saver{Store: s.store, Sender: s.writer.As("system"), Logger: s.logger}
	saves, err := saver.SaveActors(ctx, request.GetWait().AsDuration())
	if err != nil || saves.Unsaved.Count == 0 || request.GetAllowUnsaved() {
		return saves, err
	}
	return nil, apierr.Precondition("no backup was taken, since it would lack the newest work of %d actor(s); "+
		"`--allow-unsaved`, or `allowUnsaved` in the API, takes one all the same: %s",
		saves.Unsaved.Count, &saves.Unsaved)
}

func (s *server) backup(ctx context.Context, w http.ResponseWriter, saves *backup.Saves) {
	body := &backupBody{w: w, controller: http.NewResponseController(w)}
	defer func() { _ = body.controller.SetWriteDeadline(time.Time{}) }() // a closed connection needs none
	buffered := bufio.NewWriterSize(body, 256<<10)
	err := backup.Write(ctx, buffered, backup.Source{
		Log: s.storage.log, Store: s.storage.blobs, Keys: s.keys.Export, ListPath: s.settings.DataDir.BackupList(), Saves: saves,
		Head: func(ctx context.Context) (events.Head, error) {
			err := errors.Join(s.checkStore(ctx), s.shard.CatchUp(ctx))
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
	s.logger.Warn("a backup failed", zap.Error(err))
	if body.begun {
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
	if err := b.controller.SetWriteDeadline(time.Now().Add(backupStallTimeout)); err != nil {
		return 0, err
	}
	return b.w.Write(data)
}
