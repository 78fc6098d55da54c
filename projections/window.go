package projections

import (
	"bytes"
	"errors"

	"google.golang.org/protobuf/encoding/protowire"
	"google.golang.org/protobuf/proto"

	"github.com/roost/roost/proto/apierr"
	"github.com/roost/roost/proto/kinds"
	v1 "github.com/roost/roost/proto/roost/v1"
)

// The stored window is wider than the one that watches may use, for the relay.
const (
	// minKept covers the tail that the change stream loses in a crash.
	minKept = 50_000
	// maxHeld bounds what is kept for a relay that has fallen behind.
	maxHeld = 1_000_000
)

// Change is one event of the window.
type Change struct {
	Position uint64
	Ref      kinds.Ref
	// Wire is a roost.v1.Change. Readers share it, so none may change it.
	Wire []byte
}

// ChangeFilter selects changes. An empty field selects all.
type ChangeFilter kinds.Ref

func (f ChangeFilter) selects(ref kinds.Ref) bool {
	return (f.Tenant == "" || f.Tenant == ref.Tenant) && (f.Kind == "" || f.Kind == ref.Kind) && (f.Name == "" || f.Name == ref.Name)
}

// ChangePage is a stretch of the window.
type ChangePage struct {
	Changes []Change
	// Through is the last position examined, and so the next call's `after`.
	Through uint64
}

// Changes returns up to limit changes after a position. The page may be short or
// empty before the end. From outside the window it returns OUT_OF_RANGE.
func (s *Store) Changes(after uint64, filter ChangeFilter, limit int) (ChangePage, error) {
	return s.changes(after, filter, limit, s.config.Window)
}

// HeldChanges is Changes for the relay: it reads all that is stored, and keeps
// what follows from being trimmed.
func (s *Store) HeldChanges(after uint64, limit int) (ChangePage, error) {
	s.Hold(after)
	return s.changes(after, ChangeFilter{}, limit, s.kept()+maxHeld)
}

// Hold keeps the changes after a position for the relay.
func (s *Store) Hold(after uint64) { s.held.Store(after) }

// WindowStart is the oldest `after` that HeldChanges can serve.
func (s *Store) WindowStart() (uint64, error) {
	var start uint64
	err := s.view(func(r *reader) (err error) {
		start, err = r.windowStart()
		return err
	})
	return max(start, s.Head().RestoreFence, minus(s.Head().Position, s.kept())), err
}

func (r *reader) windowStart() (uint64, error) {
	for _, row := range r.rows(key(windowTable), prefixEnd(key(windowTable))) {
		first, _, err := nextChange(row)
		return first.Position - 1, err
	}
	return 0, nil
}

func (s *Store) changes(after uint64, filter ChangeFilter, limit int, window uint64) (ChangePage, error) {
	if head, newest := s.feed.end(); head-after <= window {
		if page, held := newest.page(after, head, filter, limit); held {
			return page, nil
		}
	}
	page := ChangePage{Through: after}
	err := s.view(func(r *reader) error {
		head, err := r.head()
		if err != nil {
			return err
		}
		if after > head.Position {
			return apierr.New(v1.Error_OUT_OF_RANGE,
				"position %d is ahead of the log, which is at %d; list again and go on from the list's position", after, head.Position)
		}
		if after < head.RestoreFence {
			return apierr.New(v1.Error_OUT_OF_RANGE,
				"position %d is from before the log was restored; list again and go on from the list's position", after)
		}
		if head.Position-after > window {
			return tooOld(after)
		}
		budget := pageBudget{items: limit}
		for _, row := range r.rows(numbered(key(windowTable), after+1), prefixEnd(key(windowTable))) {
			if more, err := page.take(row, filter, &budget); !more {
				return err
			}
		}
		if page.Through < head.Position {
			return tooOld(after) // a replay has not come to the window yet
		}
		return nil
	})
	return page, err
}

// take adds a row's changes to the page and reports whether it has room for more.
func (p *ChangePage) take(row []byte, filter ChangeFilter, budget *pageBudget) (bool, error) {
	for len(row) > 0 {
		change, rest, err := nextChange(row)
		row = rest
		switch {
		case err != nil:
			return false, err
		case change.Position <= p.Through:
			continue
		case change.Position != p.Through+1:
			return false, tooOld(p.Through)
		case !budget.examine():
			return false, nil
		}
		p.Through++
		if filter.selects(change.Ref) {
			change.Wire = bytes.Clone(change.Wire)
			p.Changes = append(p.Changes, change)
			budget.spend(change.Wire)
		}
	}
	return true, nil
}

func tooOld(after uint64) error {
	return apierr.New(v1.Error_OUT_OF_RANGE,
		"position %d is older than the change window; list again and go on from the list's position", after)
}

// kept is how many changes are stored, if the relay needs no more.
func (s *Store) kept() uint64 { return max(s.config.Window, minKept) }

// trimmableUpTo is the last change that views at a position need not keep.
func (s *Store) trimmableUpTo(position uint64) uint64 {
	upTo := minus(position, s.kept())
	return max(min(upTo, s.held.Load()), minus(upTo, maxHeld))
}

func (t *Txn) storeWindow() {
	if len(t.changes) == 0 {
		return
	}
	s := t.store
	if s.windowSize == nil {
		s.windowSize = t.stored.windowSize(s.config.WindowBytes)
	}
	t.set(numbered(key(windowTable), t.Position()), t.changes)
	resized := s.windowSize.add(t.Position(), len(t.changes))
	excess := s.windowSize.excessUpTo(t.Position())
	upTo := max(s.trimmableUpTo(t.Position()), excess)
	// Range deletions slow reads down, so trim in large steps.
	if trimmed := s.trimmed.Load(); upTo > trimmed+minKept/4 || excess > trimmed {
		t.stored.fail(t.batch.DeleteRange(numbered(key(windowTable), trimmed), numbered(key(windowTable), upTo+1), nil))
		s.trimmed.Store(upTo)
		s.windowSize.trim(upTo)
		resized = true
	}
	if resized {
		t.set(key(segmentTable), s.windowSize.encode())
	}
}

func minus(a, b uint64) uint64 { return a - min(a, b) }

func changeOf(position uint64, event *v1.Event, payload []byte) *v1.Change {
	return &v1.Change{
		Position: position, Time: event.GetTime(),
		Type: event.GetType(), SchemaVersion: kinds.Events()[kinds.EventType(event.GetType())].Version,
		Tenant: event.GetTenant(), Kind: event.GetKind(), Name: event.GetName(), Uid: event.GetUid(), Version: event.GetVersion(),
		Principal: event.GetPrincipal(), CommandId: event.GetCommandId(), Traceparent: event.GetTraceparent(),
		Event: payload,
	}
}

// appendChange adds a change to a row of the window, behind its length.
func appendChange(row []byte, change *v1.Change) ([]byte, error) {
	row = protowire.AppendVarint(row, uint64(proto.Size(change)))
	return proto.MarshalOptions{UseCachedSize: true}.MarshalAppend(row, change)
}

// The fields of roost.v1.Change that filters need.
const (
	changePosition protowire.Number = 1
	changeTenant   protowire.Number = 5
	changeKind     protowire.Number = 6
	changeName     protowire.Number = 7
)

var errBadWindow = errors.New("a row of the change window is malformed; run `roost admin rebuild`")

// nextChange reads only as far as the name, since most changes are just passed on.
func nextChange(row []byte) (change Change, rest []byte, err error) {
	wire, length := protowire.ConsumeBytes(row)
	if length < 0 {
		return change, nil, errBadWindow
	}
	change.Wire = wire
	for change.Ref.Name == "" {
		number, _, fieldLength := protowire.ConsumeField(wire)
		if fieldLength < 0 {
			return change, nil, errBadWindow
		}
		value := wire[protowire.SizeTag(number):fieldLength]
		wire = wire[fieldLength:]
		switch number {
		case changePosition:
			change.Position, _ = protowire.ConsumeVarint(value)
		case changeTenant:
			change.Ref.Tenant, _ = protowire.ConsumeString(value)
		case changeKind:
			kind, _ := protowire.ConsumeString(value)
			change.Ref.Kind = kinds.Kind(kind)
		case changeName:
			change.Ref.Name, _ = protowire.ConsumeString(value)
		}
	}
	return change, row[length:], nil
}
