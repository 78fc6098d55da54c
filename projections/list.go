package projections

import (
	"bytes"
	"errors"
	"fmt"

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
		if wire = r.row(objectKey(ref)); wire == nil {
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
		table = kindMark{filter.Kind, views.InState(filter.State)}.indexPrefix()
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
