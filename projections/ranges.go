package projections

import (
	"slices"

	"github.com/roost/roost/projections/views"
	"github.com/roost/roost/proto/kinds"
)

func (r *reader) Behind(kind kinds.Kind, line views.Mark, after views.Ranked, limit int) []views.Ranked {
	return r.lineAfter(kindMark{kind, line}, &after, limit)
}

// Behind implements views.Rows.
func (t *Txn) Behind(kind kinds.Kind, line views.Mark, after views.Ranked, limit int) []views.Ranked {
	pending := t.ranked[kindMark{kind, line}]
	entries := slices.DeleteFunc(t.stored.Behind(kind, line, after, limit+len(pending)), func(entry views.Ranked) bool {
		_, changed := pending[entry]
		return changed
	})
	for entry, present := range pending {
		if present && compareRanked(entry, after) > 0 {
			entries = append(entries, entry)
		}
	}
	slices.SortFunc(entries, compareRanked)
	return entries[:min(limit, len(entries))]
}

func (r *reader) NamesAfter(after kinds.Ref, limit int) (names []string) {
	table := key(objectTable, string(after.Kind))
	for row := range r.rows(beyond(objectKey(after)), beyond(key(objectTable, string(after.Kind), after.Tenant))) {
		if names = append(names, refAt(after.Kind, row[len(table):]).Name); len(names) >= limit {
			break
		}
	}
	return names
}

// NamesAfter implements views.Rows.
func (t *Txn) NamesAfter(after kinds.Ref, limit int) []string {
	pending := map[string]bool{}
	for _, event := range t.applied {
		if ref := event.Ref; ref.Kind == after.Kind && ref.Tenant == after.Tenant && ref.Name > after.Name {
			pending[ref.Name] = !event.Deleted
		}
	}
	names := slices.DeleteFunc(t.stored.NamesAfter(after, limit+len(pending)), func(name string) bool {
		_, changed := pending[name]
		return changed
	})
	for name, exists := range pending {
		if exists {
			names = append(names, name)
		}
	}
	slices.Sort(names)
	return names[:min(limit, len(names))]
}
