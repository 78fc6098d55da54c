package projections

import (
	"bytes"
	"encoding/binary"
	"errors"
	"fmt"
	"iter"
	"slices"
	"strconv"
	"time"

	"github.com/cockroachdb/pebble/v2"

	"github.com/roost/roost/projections/views"
	"github.com/roost/roost/proto/codec"
	"github.com/roost/roost/proto/kinds"
	"github.com/roost/roost/proto/syntax/selector"
)

// Get returns one object in wire form, or NOT_FOUND.
func (s *Store) Get(ref kinds.Ref) ([]byte, error) {
	if s.folds[ref.Kind].Complete == nil {
		return s.getRow(ref)
	}
	var wire []byte
	err := s.view(func(r *reader) error {
		wire = r.row(objectKey(ref))
		if wire == nil {
			return ref.NotFound()
		}
		wire = s.complete(r, ref.Kind, wire)
		return nil
	})
	return wire, err
}

// getRow does without a snapshot, and stops at the newest level that has the row.
func (s *Store) getRow(ref kinds.Ref) ([]byte, error) {
	s.closing.RLock()
	defer s.closing.RUnlock()
	if s.db == nil {
		return nil, errClosed
	}
	wire, closer, err := s.db.Get(objectKey(ref))
	if errors.Is(err, pebble.ErrNotFound) {
		return nil, ref.NotFound()
	}
	if err != nil {
		return nil, fmt.Errorf("read the views: %w", err)
	}
	return bytes.Clone(wire), closer.Close()
}

// complete adds to a stored object what its fold computes for each query.
func (s *Store) complete(r *reader, kind kinds.Kind, wire []byte) []byte {
	complete := s.folds[kind].Complete
	if complete == nil {
		return wire
	}
	object := r.decode(kind, wire)
	if object == nil {
		return wire
	}
	complete(views.State{Rows: r}, object)
	wire, err := codec.Marshal(object)
	r.fail(err)
	return wire
}

// ListFilter selects objects of one kind. An empty field selects all.
type ListFilter struct {
	Kind   kinds.Kind
	Tenant string
	State  string
	Labels selector.Selector
	// NamePrefix costs a seek for each tenant, whatever the number of other names.
	NamePrefix string
}

// List returns a page of objects, by tenant and name.
func (s *Store) List(filter ListFilter, paging Paging) (Page, error) {
	table := key(objectTable, string(filter.Kind))
	indexed := filter.State != "" && filter.State != s.folds[filter.Kind].RestState
	if indexed {
		table = kindKey{filter.Kind, views.InState(filter.State)}.indexPrefix()
	}
	query := scan{prefix: table, filter: filter.State + " " + filter.Labels.String()}
	if filter.Tenant != "" {
		query.prefix = appendWords(bytes.Clone(table), filter.Tenant)
	}
	query.item = func(r *reader, key, value []byte) ([]byte, error) {
		wire := bytes.Clone(value)
		if indexed {
			wire = r.row(objectKey(refAt(filter.Kind, key[len(table):])))
		}
		if filter.Labels.Empty() && (indexed || filter.State == "") || filter.selects(r.decode(filter.Kind, wire)) {
			return s.complete(r, filter.Kind, wire), nil
		}
		return nil, nil
	}
	return s.page(query.named(table, filter.NamePrefix), paging)
}

func (f ListFilter) selects(object kinds.Object) bool {
	if object == nil {
		return false
	}
	state, _ := f.Kind.Status(object)
	return (f.State == "" || f.State == state) && f.Labels.Matches(object.GetMetadata().GetLabels())
}

// ListIndexed returns a page of the objects in an index, by tenant and name.
func (s *Store) ListIndexed(kind kinds.Kind, name views.Key, paging Paging) (Page, error) {
	return s.listFrom(kind, kindKey{kind, name}.indexPrefix(), 0, paging)
}

// ListOrdered returns a page of the objects in an ordered index, from its head.
func (s *Store) ListOrdered(kind kinds.Kind, name views.Key, paging Paging) (Page, error) {
	const scoreBytes = 8
	return s.listFrom(kind, kindKey{kind, name}.orderedPrefix(), scoreBytes, paging)
}

// DerivedList is a list whose items are computed from the entries of an ordered index.
type DerivedList struct {
	Kind kinds.Kind
	Key  views.Key
	// Filter is the text of whatever else decides the items. A page token fits only a list with the same.
	Filter string
	// Begin is called once for a page, and may refuse it. Item returns an entry's item in wire form, or nil to leave it out.
	Begin func(views.State) (item func(views.Entry) ([]byte, error), _ error)
}

// ListDerived returns a page of a derived list, as of one commit.
func (s *Store) ListDerived(list DerivedList, paging Paging) (Page, error) {
	index := kindKey{list.Kind, list.Key}
	prefix := index.orderedPrefix()
	var item func(views.Entry) ([]byte, error)
	return s.page(scan{
		prefix: prefix, filter: list.Filter,
		begin: func(r *reader) (err error) {
			item, err = list.Begin(views.State{Rows: r})
			return err
		},
		item: func(_ *reader, key, _ []byte) ([]byte, error) { return item(index.entryAt(key[len(prefix):])) },
	}, paging)
}

// listFrom lists the objects that the rows under a prefix name. Their keys have so many bytes between the prefix and the tenant.
func (s *Store) listFrom(kind kinds.Kind, prefix []byte, between int, paging Paging) (Page, error) {
	return s.page(scan{prefix: prefix, item: func(r *reader, key, _ []byte) ([]byte, error) {
		return s.complete(r, kind, r.row(objectKey(refAt(kind, key[len(prefix)+between:])))), nil
	}}, paging)
}

// named narrows a scan of a table, whose keys go on with tenant and name, to the names with a prefix.
func (q scan) named(table []byte, prefix string) scan {
	if prefix == "" {
		return q
	}
	split := func(key []byte) (tenant, name []byte) {
		end := len(table) + bytes.IndexByte(key[len(table):], 0) + 1
		return key[:end], key[end:]
	}
	wanted, item := []byte(prefix), q.item
	q.filter += " " + prefix
	q.item = func(r *reader, key, value []byte) ([]byte, error) {
		if _, name := split(key); !bytes.HasPrefix(name[:len(name)-1], wanted) {
			return nil, nil
		}
		return item(r, key, value)
	}
	q.rows = func(r *reader, lower, upper []byte) iter.Seq2[[]byte, []byte] {
		return r.seekRows(lower, upper, func(key []byte) []byte {
			switch tenant, name := split(key); {
			case bytes.HasPrefix(name, wanted):
				return nil
			case bytes.Compare(name, wanted) < 0:
				return slices.Concat(tenant, wanted)
			default:
				return prefixEnd(tenant)
			}
		})
	}
	return q
}

// After calls visit with the objects of a kind and tenant that come after a name, in order, until it returns
// false or a page's worth has been examined. It reports whether none is left.
func (s *Store) After(after kinds.Ref, visit func(kinds.Object) bool) (last bool, err error) {
	err = s.view(func(r *reader) error {
		examined := 0
		for _, wire := range r.rows(append(objectKey(after), 0), prefixEnd(key(objectTable, string(after.Kind), after.Tenant))) {
			object := r.decode(after.Kind, wire)
			examined++
			if object == nil || !visit(object) || examined == maxPageExamined {
				return nil
			}
		}
		last = true
		return nil
	})
	return last, err
}

// Timer is a time at which the server has to look at an object again.
type Timer struct {
	Ref kinds.Ref
	Due time.Time
}

// Timers returns the earliest timers of a kind, in order.
func (s *Store) Timers(kind kinds.Kind, limit int) ([]Timer, error) {
	var timers []Timer
	prefix := append(key(indexTable, string(kind)), views.DuePrefix...)
	err := s.view(func(r *reader) error {
		for key := range r.rows(prefix, prefixEnd(prefix)) {
			due, suffix, _ := bytes.Cut(key[len(prefix):], []byte{0})
			micros, err := strconv.ParseInt(string(due), 10, 64)
			timers = append(timers, Timer{Ref: refAt(kind, suffix), Due: time.UnixMicro(micros)})
			if err != nil || len(timers) == limit {
				return err
			}
		}
		return nil
	})
	return timers, err
}

// Counter names the count of a kind's objects that have a counter key.
type Counter struct {
	Kind kinds.Kind
	Key  views.Key
}

// Counts reads many counters as of one commit. It suits those of which most are zero.
func (s *Store) Counts(counters []Counter) ([]int, error) {
	keys, counts := make([][]byte, len(counters)), make([]int, len(counters))
	for i, counter := range counters {
		keys[i] = kindKey{counter.Kind, counter.Key}.countKey()
	}
	return counts, s.view(func(r *reader) error {
		for i, row := range r.sparseRows(keys) {
			count, _ := binary.Uvarint(row)
			counts[i] = int(count)
		}
		return nil
	})
}
