// Package events owns the log: the commit format, appending, replay with a check of the hash chain,
// the upcasting of old events, the archive and whose it is, and the claims of a cluster's writers.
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
	// Floor is where positions, epochs and attempts went on from after the last restore.
	Floor uint64
	Hash  Hash
	Time  time.Time
}

// Sealed is a commit with its place in the chain. It must not be changed.
type Sealed struct {
	*v1.Commit
	hash  Hash
	frame []byte
}

// Seal links commit to the head. The caller sets its log id, epoch, time and contents.
func Seal(head Head, commit *v1.Commit) (Sealed, error) {
	commit.Floor = max(commit.GetFloor(), head.Floor)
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
	return sealed, head.admits(sealed)
}

// Head is where the log stands after this commit.
func (s Sealed) Head() Head {
	return Head{
		LogID:    s.GetLogId(),
		Epoch:    s.GetEpoch(),
		Sequence: s.GetSequence(),
		Position: s.GetFirstPosition() + uint64(len(s.GetEvents())) - 1,
		Floor:    s.GetFloor(),
		Hash:     s.hash,
		Time:     s.GetTime().AsTime(),
	}
}

// Size is the commit's length in the log, in bytes.
func (s Sealed) Size() int { return len(s.frame) }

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

// admits checks that next is the commit that follows the head.
func (h Head) admits(next Sealed) error {
	sequence, position := h.Sequence+1, max(h.Position, next.GetFloor())+1
	restores := next.GetFloor() > h.Position && len(next.GetEvents()) == 0
	switch {
	case next.GetSequence() != sequence:
		return missing(sequence)
	case next.GetFirstPosition() != position:
		return damaged(sequence, "starts at position %d, not %d", next.GetFirstPosition(), position)
	case next.GetFloor() != h.Floor && !restores:
		return damaged(sequence, "has the floor %d, not %d", next.GetFloor(), h.Floor)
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
