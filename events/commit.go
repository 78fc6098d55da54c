// Package events is the log: a JetStream stream of hash-chained commits, whose older part is archived in the snapshot store.
//
// commit.go has the format, log.go appending, and read.go replay with a check of the chain. archiver.go writes the archive
// and archive.go reads it. replica.go and leadership.go are for a log that several servers have copies of.
//
// It is not public API.
package events

import (
	"bytes"
	"crypto/sha256"
	"encoding/binary"
	"errors"
	"fmt"
	"time"

	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/types/known/timestamppb"

	"github.com/roost/roost/proto/apierr"
	"github.com/roost/roost/proto/codec"
	v1 "github.com/roost/roost/proto/roost/v1"
)

// FormatVersion is the commit format that this build writes, and the newest it reads.
const FormatVersion = 1

// A frame is the magic, the format version (big-endian), the SHA-256 of the body,
// and the body: a roost.v1.Commit.
const (
	magic     = "RSTC"
	hashStart = len(magic) + 2
	bodyStart = hashStart + sha256.Size
)

var (
	// ErrDamaged means that the log is not what was written.
	ErrDamaged = errors.New("the log is damaged")
	// ErrTooNew means that the log holds a format, event or field that this build does not know.
	ErrTooNew = errors.New("the log was written by a newer build of roost; upgrade to open it")
)

// Hash is the SHA-256 of a commit's body.
type Hash [sha256.Size]byte

// Head says where a log stands after some commit. The zero value is an empty log.
type Head struct {
	LogID    string
	Epoch    uint64
	Sequence uint64
	// Position is that of the last event.
	Position uint64
	// RestoreFence is the restore fence: after a restore, positions, epochs and attempts go on from this number,
	// which is beyond any that the old log used. It is 0 in a log that was never restored.
	RestoreFence uint64
	Hash         Hash
	Time         time.Time
}

// Sealed is a commit that is encoded, hashed and linked to the one before. It must not be changed.
type Sealed struct {
	*v1.Commit
	hash  Hash
	frame []byte
}

// Seal links commit to the head. The caller sets its log id, epoch, time and contents.
func Seal(head Head, commit *v1.Commit) (Sealed, error) {
	commit.Floor = max(commit.GetFloor(), head.RestoreFence)
	commit.Sequence, commit.FirstPosition = head.Sequence+1, max(head.Position, commit.GetFloor())+1
	if head.Sequence > 0 {
		commit.PreviousHash = head.Hash[:]
	}
	header := make([]byte, bodyStart)
	binary.BigEndian.PutUint16(header[copy(header, magic):], FormatVersion)
	frame, err := proto.MarshalOptions{}.MarshalAppend(header, commit)
	if err != nil {
		return Sealed{}, fmt.Errorf("encode commit %d: %w", commit.GetSequence(), err)
	}
	sealed := Sealed{Commit: commit, hash: sha256.Sum256(frame[bodyStart:]), frame: frame}
	copy(frame[hashStart:], sealed.hash[:])
	return sealed, head.checkNext(sealed)
}

// Head is where the log stands after this commit.
func (s Sealed) Head() Head {
	return Head{
		LogID:        s.GetLogId(),
		Epoch:        s.GetEpoch(),
		Sequence:     s.GetSequence(),
		Position:     s.GetFirstPosition() + uint64(len(s.GetEvents())) - 1,
		RestoreFence: s.GetFloor(),
		Hash:         s.hash,
		Time:         s.GetTime().AsTime(),
	}
}

// Size is the commit's length in the log, in bytes.
func (s Sealed) Size() int { return len(s.frame) }

// Frame is the commit as it is stored. Callers must not change it.
func (s Sealed) Frame() []byte { return s.frame }

// Next reads the frame of the commit that follows the head.
func (h Head) Next(frame []byte) (Sealed, error) {
	commit, err := unseal(h.Sequence+1, frame)
	if err == nil {
		err = h.checkNext(commit)
	}
	return commit, err
}

// unseal decodes a frame, and checks it against its own hash and the sequence at which it was found.
func unseal(sequence uint64, frame []byte) (Sealed, error) {
	if len(frame) < bodyStart || string(frame[:len(magic)]) != magic {
		return Sealed{}, damaged(sequence, "is not a commit")
	}
	if version := binary.BigEndian.Uint16(frame[len(magic):]); version != FormatVersion {
		return Sealed{}, fmt.Errorf("commit %d has format %d, and this build reads format %d: %w", sequence, version, FormatVersion, ErrTooNew)
	}
	body := frame[bodyStart:]
	sealed := Sealed{Commit: &v1.Commit{}, hash: sha256.Sum256(body), frame: frame}
	if !bytes.Equal(sealed.hash[:], frame[hashStart:bodyStart]) {
		return Sealed{}, damaged(sequence, "does not match its hash")
	}
	if err := unmarshalKnown(body, sealed.Commit); err != nil {
		return Sealed{}, fmt.Errorf("commit %d: %w", sequence, err)
	}
	if sealed.GetSequence() != sequence {
		return Sealed{}, damaged(sequence, "calls itself commit %d", sealed.GetSequence())
	}
	return sealed, nil
}

// checkNext checks that next is the commit that follows the head.
func (h Head) checkNext(next Sealed) error {
	sequence, position := h.Sequence+1, max(h.Position, next.GetFloor())+1
	restores := next.GetFloor() > h.Position && len(next.GetEvents()) == 0
	switch {
	case next.GetSequence() != sequence:
		return missing(sequence)
	case next.GetFirstPosition() != position:
		return damaged(sequence, "starts at position %d, not %d", next.GetFirstPosition(), position)
	case next.GetFloor() != h.RestoreFence && !restores:
		return damaged(sequence, "has the restore fence %d, not %d", next.GetFloor(), h.RestoreFence)
	case h.Sequence == 0:
		return nil
	case next.GetLogId() != h.LogID && !restores:
		return damaged(sequence, "belongs to log %s, not %s", next.GetLogId(), h.LogID)
	case !bytes.Equal(next.GetPreviousHash(), h.Hash[:]):
		return damaged(sequence, "does not follow the commit before it")
	case next.GetEpoch() < h.Epoch:
		return damaged(sequence, "goes back from epoch %d to %d", h.Epoch, next.GetEpoch())
	case next.GetTime().AsTime().Before(h.Time):
		return damaged(sequence, "goes back in time")
	}
	return nil
}

// unmarshalKnown returns ErrTooNew for a field that this build does not know, since to ignore it would give wrong views.
func unmarshalKnown(wire []byte, message proto.Message) error {
	if err := proto.Unmarshal(wire, message); err != nil {
		return fmt.Errorf("%w: %w", ErrDamaged, err)
	}
	var unknown apierr.Faults
	codec.CheckKnown(message.ProtoReflect().Descriptor(), wire, &unknown)
	if err := unknown.Err(); err != nil {
		return fmt.Errorf("%s: %w", apierr.From(err).GetMessage(), ErrTooNew)
	}
	return nil
}

func damaged(sequence uint64, format string, args ...any) error {
	return fmt.Errorf("%w: commit %d %s", ErrDamaged, sequence, fmt.Sprintf(format, args...))
}

func missing(sequence uint64) error {
	return damaged(sequence, "is missing or corrupt")
}

// Restored seals the commit with which a new log goes on from the head of an old one.
//
// Its restore fence is the time in microseconds. No log counts faster than that clock, so the fence is beyond
// every position, epoch and attempt that the old log, or an earlier restore of it, has given out since the backup.
func (h Head) Restored(logID string, now time.Time) (Sealed, error) {
	now = now.Truncate(time.Microsecond)
	if now.Before(h.Time) {
		now = h.Time
	}
	fence := max(uint64(now.UnixMicro()), h.Position+1, h.Epoch+1)
	return Seal(h, &v1.Commit{LogId: logID, Epoch: fence, Floor: fence, Time: timestamppb.New(now)})
}
