package projections

import (
	"cmp"
	"slices"
	"strings"

	"github.com/roost/roost/projections/views"
	"github.com/roost/roost/proto/kinds"
)

// A transaction implements views.Rows by laying its pending changes over the stored rows.

// Wire returns an object in wire form, or nil. Callers must not change it.
func (t *Txn) Wire(ref kinds.Ref) []byte { return t.store.cache.object(&t.stored, ref).wire }

// Get implements views.Rows.
func (t *Txn) Get(ref kinds.Ref) kinds.Object {
	entry := t.store.cache.object(&t.stored, ref)
	if entry.decoded == nil {
		entry.decoded = t.stored.decode(ref.Kind, entry.wire)
	}
	return entry.decoded
}

// Count implements views.Rows.
func (t *Txn) Count(kind kinds.Kind, name views.Key) int {
	return t.store.cache.count(&t.stored, kindKey{kind, name}) + t.counted[kindKey{kind, name}]
}

// CountsByPrefix implements views.Rows.
func (t *Txn) CountsByPrefix(kind kinds.Kind, prefix views.Key) map[string]int {
	counts := t.stored.CountsByPrefix(kind, prefix)
	for counter, difference := range t.counted {
		if rest, found := strings.CutPrefix(string(counter.name), string(prefix)); found && counter.kind == kind {
			counts[rest] += difference
			if counts[rest] == 0 {
				delete(counts, rest)
			}
		}
	}
	return counts
}

// Indexed implements views.Rows.
func (t *Txn) Indexed(kind kinds.Kind, name views.Key) []kinds.Ref {
	pending := t.indexed[kindKey{kind, name}]
	refs := slices.DeleteFunc(t.stored.Indexed(kind, name), func(ref kinds.Ref) bool {
		_, changed := pending[ref]
		return changed
	})
	for ref, present := range pending {
		if present {
			refs = append(refs, ref)
		}
	}
	slices.SortFunc(refs, func(a, b kinds.Ref) int { return cmp.Or(cmp.Compare(a.Tenant, b.Tenant), cmp.Compare(a.Name, b.Name)) })
	return refs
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
