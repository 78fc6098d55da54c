package backup

import (
	"archive/tar"
	"bufio"
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"maps"
	"os"
	"slices"
	"strings"
	"time"

	"github.com/roost/roost/events"
	"github.com/roost/roost/events/blob"
)

// ownFolders are the folders of a store that are not copied as objects: a restore makes them anew, or not at all.
var ownFolders = []string{events.ArchiveFolder, blob.HoldFolder, blob.ProbeFolder}

// Source is a running server.
type Source struct {
	Log   *events.Log
	Store blob.Store
	// Head returns a commit that is no older than any that was acknowledged before the call.
	Head func(context.Context) (events.Head, error)
	Keys func() (map[string][]byte, error)
	// ListPath is a temporary file for the list of objects.
	ListPath string
	// Saves is the outcome of SaveActors.
	Saves *Saves
}

type writer struct {
	tar    *tar.Writer
	digest digest
	time   time.Time
}

// Write writes a backup. The store is held before the head is fixed, and whatever a commit names
// was stored before it, so all that the log names at that head is copied.
func Write(ctx context.Context, to io.Writer, source Source) error {
	w := &writer{tar: tar.NewWriter(to), digest: newDigest()}
	err := blob.Hold(ctx, source.Store, func(ctx context.Context) error { return w.copy(ctx, source) })
	if err == nil {
		return errors.Join(w.addBytes(digestEntry, w.digest.text()), w.tar.Close())
	}
	if !w.time.IsZero() && w.addBytes(failureEntry, []byte(err.Error())) == nil {
		_ = w.tar.Flush() // the reader is refused either way
	}
	return err
}

func (w *writer) copy(ctx context.Context, source Source) error {
	// The hold does not keep keys from being erased, so they are read both before and after the head is fixed.
	keys, err := source.Keys()
	if err != nil {
		return err
	}
	head, err := source.Head(ctx)
	if err != nil {
		return err
	}
	newer, err := source.Keys()
	if err != nil {
		return err
	}
	maps.Copy(keys, newer)
	list, err := listStore(ctx, source)
	if err != nil {
		return err
	}
	defer func() { _ = list.Close() }()
	if err := w.addLog(ctx, source, head); err != nil {
		return err
	}
	for listed := json.NewDecoder(list); ; {
		var key string
		if err = listed.Decode(&key); err == nil {
			err = w.addObject(ctx, source.Store, key)
		} else if errors.Is(err, io.EOF) {
			break
		}
		if err != nil {
			return err
		}
	}
	for _, owner := range slices.Sorted(maps.Keys(keys)) {
		if err := w.addBytes(keyPrefix+owner, keys[owner]); err != nil {
			return err
		}
	}
	return nil
}

// listStore writes all keys to a file before any is copied, or a slow backup would chase what is stored while it runs.
func listStore(ctx context.Context, source Source) (*os.File, error) {
	file, err := os.OpenFile(source.ListPath, os.O_RDWR|os.O_CREATE|os.O_TRUNC, 0o600)
	if err != nil {
		return nil, err
	}
	buffered := bufio.NewWriter(file)
	list := json.NewEncoder(buffered)
	err = errors.Join(os.Remove(source.ListPath), source.Store.Walk(ctx, "", func(info blob.Info) error {
		if folder, _, _ := strings.Cut(info.Key, "/"); slices.Contains(ownFolders, folder) {
			return nil
		}
		return list.Encode(info.Key)
	}), buffered.Flush())
	if err == nil {
		_, err = file.Seek(0, io.SeekStart)
	}
	if err != nil {
		return nil, errors.Join(err, file.Close())
	}
	return file, nil
}

func (w *writer) addLog(ctx context.Context, source Source, head events.Head) error {
	w.time = time.Now().UTC()
	if w.time.Before(head.Time) {
		w.time = head.Time
	}
	text, err := json.Marshal(manifest{
		Format: FormatVersion, LogID: head.LogID, Sequence: head.Sequence, Position: head.Position, Time: w.time, Saves: source.Saves,
	})
	if err == nil {
		err = w.addBytes(manifestEntry, append(text, '\n'))
	}
	if err != nil {
		return err
	}
	segmenter := events.Segmenter{Emit: func(key string, content []byte) error { return w.addBytes(storePrefix+key, content) }}
	if _, err := source.Log.Replay(ctx, events.Head{}, head.Sequence, segmenter.Add); err != nil {
		return err
	}
	return segmenter.Flush()
}

func (w *writer) addObject(ctx context.Context, store blob.Store, key string) error {
	object, err := store.Open(ctx, key)
	if errors.Is(err, fs.ErrNotExist) {
		return nil // its removal began before the hold
	}
	if err != nil {
		return err
	}
	if err := errors.Join(w.add(storePrefix+key, object.Size(), object), object.Close()); err != nil {
		return fmt.Errorf("copy %s: %w", key, err)
	}
	return nil
}

func (w *writer) addBytes(name string, content []byte) error {
	return w.add(name, int64(len(content)), bytes.NewReader(content))
}

func (w *writer) add(name string, size int64, content io.Reader) error {
	header := &tar.Header{Name: name, Size: size, Mode: 0o600, ModTime: w.time.Truncate(time.Second)}
	if err := w.tar.WriteHeader(header); err != nil {
		return err
	}
	w.digest.begin(header)
	_, err := io.CopyN(io.MultiWriter(w.tar, w.digest), content, size)
	return err
}
