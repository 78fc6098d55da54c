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
	"slices"
	"strings"

	"google.golang.org/protobuf/types/known/timestamppb"

	"github.com/roost/roost/events"
	"github.com/roost/roost/events/blob"
	v1 "github.com/roost/roost/proto/roost/v1"
)

const (
	maxSmallEntryBytes = 64 << 10
	// A tar ends with two blocks of zeros, and tools may pad it to a record.
	tarBlockBytes   = 512
	maxPaddingBytes = 1 << 20
)

// ErrDamaged means that a file is not a backup as it was written.
var ErrDamaged = errors.New("the backup is damaged")

var errCutShort = fmt.Errorf("%w: it is cut short", ErrDamaged)

// Visitor is given a backup's contents: the saves, all commits, then objects, then keys. Any may be nil.
// A commit has been checked when it is given. The rest is checked only by the digest, at the end.
type Visitor struct {
	Saves  func(*Saves)
	Commit func(events.Sealed) error
	Object func(key string, content io.Reader) error
	Key    func(owner string, key []byte) error
}

type reader struct {
	Visitor
	source        *countingReader
	tar           *tar.Reader
	digest        digest
	manifest      manifest
	objects, keys uint64
	head          events.Head
}

// Read checks a backup from its first byte to its last, and visits what it holds.
func Read(ctx context.Context, from io.Reader, visitor Visitor) (*v1.BackupReport, error) {
	source := &countingReader{ctx: ctx, from: bufio.NewReaderSize(from, 256<<10)}
	r := &reader{Visitor: visitor, source: source, tar: tar.NewReader(source), digest: newDigest()}
	err := r.readManifest()
	for done := false; err == nil && !done; {
		done, err = r.readEntry()
	}
	switch {
	case source.err != nil:
		return nil, source.err
	case errors.Is(err, io.ErrUnexpectedEOF):
		return nil, errCutShort
	case errors.Is(err, tar.ErrHeader), errors.Is(err, events.ErrDamaged):
		return nil, fmt.Errorf("%w: %w", ErrDamaged, err)
	case err != nil:
		return nil, err
	}
	report := &v1.BackupReport{
		LogId: r.head.LogID, Position: r.head.Position, Time: timestamppb.New(r.manifest.Time),
		Objects: r.objects, Keys: r.keys, SizeBytes: source.count,
	}
	if saves := r.manifest.Saves; saves != nil {
		report.UnsavedActors, report.UnsavedActorCount = saves.Unsaved.Report()
	}
	return report, nil
}

func (r *reader) readManifest() error {
	header, err := r.tar.Next()
	if err != nil || header.Name != manifestEntry {
		return errors.New("it is not a backup of Roost's, or its start is damaged; one that is compressed has to be unpacked first")
	}
	r.digest.begin(header)
	text, err := r.readAll(header, maxSmallEntryBytes)
	manifest := &r.manifest
	switch {
	case err != nil:
		return err
	case json.Unmarshal(text, manifest) != nil || manifest.Format == 0:
		return fmt.Errorf("%w: its manifest cannot be read", ErrDamaged)
	case manifest.Format != FormatVersion:
		return fmt.Errorf("the backup has format %d, and this build reads format %d; upgrade roost", manifest.Format, FormatVersion)
	}
	if r.Saves != nil {
		r.Saves(manifest.Saves)
	}
	return nil
}

func (r *reader) readEntry() (done bool, _ error) {
	header, err := r.tar.Next()
	if errors.Is(err, io.EOF) {
		err = errCutShort
	}
	if err != nil {
		return false, err
	}
	if header.Name == digestEntry {
		return true, r.readEnd(header)
	}
	r.digest.begin(header)
	key, stored := strings.CutPrefix(header.Name, storePrefix)
	folder, _, _ := strings.Cut(key, "/")
	owner, isKey := strings.CutPrefix(header.Name, keyPrefix)
	switch {
	case header.Name == failureEntry:
		cause, _ := r.readAll(header, maxSmallEntryBytes) // it has failed either way
		return false, fmt.Errorf("the server could not finish the backup: %s", cause)
	case header.Typeflag != tar.TypeReg || blob.CheckKey(header.Name) != nil:
	case stored && folder == events.ArchiveFolder:
		return false, r.readSegment(header, key)
	case stored && !slices.Contains(ownFolders, folder):
		return false, r.readObject(key)
	case isKey && !strings.Contains(owner, "/"):
		return false, r.readKey(header, owner)
	}
	return false, fmt.Errorf("%w: it holds %.200q, which no backup does", ErrDamaged, header.Name)
}

func (r *reader) readSegment(header *tar.Header, key string) error {
	content, err := r.readAll(header, events.MaxSegmentBytes)
	if err != nil {
		return err
	}
	r.head, err = events.ReadSegment(key, content, r.head, func(commit events.Sealed) error {
		if r.Commit == nil {
			return nil
		}
		return r.Commit(commit)
	})
	return err
}

func (r *reader) readObject(key string) error {
	r.objects++
	content := io.TeeReader(r.tar, r.digest)
	if r.Object != nil {
		if err := r.Object(key, content); err != nil {
			return err
		}
	}
	_, err := io.Copy(io.Discard, content)
	return err
}

func (r *reader) readKey(header *tar.Header, owner string) error {
	r.keys++
	key, err := r.readAll(header, maxSmallEntryBytes)
	if err != nil || r.Key == nil {
		return err
	}
	return r.Key(owner, key)
}

func (r *reader) readEnd(header *tar.Header) error {
	want := r.digest.text()
	got, err := r.readAll(header, maxSmallEntryBytes)
	if err != nil {
		return err
	}
	if !bytes.Equal(got, want) {
		return fmt.Errorf("%w: it does not match its digest", ErrDamaged)
	}
	if manifest := r.manifest; r.head.Sequence != manifest.Sequence || r.head.LogID != manifest.LogID || r.head.Sequence == 0 {
		return fmt.Errorf("%w: its log ends at commit %d, not %d", ErrDamaged, r.head.Sequence, manifest.Sequence)
	}
	rest, err := io.ReadAll(io.LimitReader(r.source, maxPaddingBytes))
	switch {
	case err != nil:
		return err
	case len(bytes.Trim(rest, "\x00")) > 0 || len(rest) == maxPaddingBytes:
		return fmt.Errorf("%w: something follows its end", ErrDamaged)
	case len(rest)+len(got) < 3*tarBlockBytes:
		return errCutShort
	}
	return nil
}

func (r *reader) readAll(header *tar.Header, limit int64) ([]byte, error) {
	if header.Size > limit {
		return nil, fmt.Errorf("%w: %.200q is too large", ErrDamaged, header.Name)
	}
	content := make([]byte, header.Size)
	_, err := io.ReadFull(io.TeeReader(r.tar, r.digest), content)
	return content, err
}

// countingReader counts the bytes read. It keeps the source's own error, so that this is not taken for damage to the backup.
type countingReader struct {
	ctx   context.Context
	from  io.Reader
	count uint64
	err   error
}

func (c *countingReader) Read(into []byte) (n int, err error) {
	if err = c.ctx.Err(); err == nil {
		n, err = c.from.Read(into)
	}
	c.count += uint64(n)
	if err != nil && !errors.Is(err, io.EOF) {
		c.err = err
	}
	return n, err
}
