package views

import (
	"iter"

	"github.com/roost/roost/proto/kinds"
)

// Rows is what a store offers. The objects it returns are shared and read-only.
// A read that fails returns nothing, and the store reports it afterwards.
type Rows interface {
	// Get returns nil if there is no such object.
	Get(ref kinds.Ref) kinds.Object
	// Indexed returns the objects in an index, by tenant and name.
	Indexed(kind kinds.Kind, key Key) []kinds.Ref
	// Count returns the value of a counter.
	Count(kind kinds.Kind, key Key) int
	// CountsByPrefix returns the counters whose keys start with a prefix, by the rest of each key.
	CountsByPrefix(kind kinds.Kind, prefix Key) map[string]int
	// IndexHead returns the first entries of an ordered index, up to limit. The slice is valid until the next event.
	IndexHead(kind kinds.Kind, key Key, limit int) []Entry
	// IndexAfter returns up to limit entries of an ordered index that follow one, which need not be in it.
	IndexAfter(kind kinds.Kind, key Key, after Entry, limit int) []Entry
	// NamesAfter returns up to limit names of objects that follow one in its kind and tenant.
	NamesAfter(after kinds.Ref, limit int) []string
}

// State reads the views by kind. A read of one object returns nil if there is none.
type State struct {
	Rows
}

func get[T kinds.Object](rows Rows, ref kinds.Ref) T {
	object, _ := rows.Get(ref).(T)
	return object
}

func indexedObjects[T kinds.Object](rows Rows, kind kinds.Kind, key Key) []T {
	var objects []T
	for _, ref := range rows.Indexed(kind, key) {
		if object, ok := rows.Get(ref).(T); ok {
			objects = append(objects, object)
		}
	}
	return objects
}

func headObjects[T kinds.Object](rows Rows, kind kinds.Kind, key Key, limit int) (objects []T) {
	if limit <= 0 {
		return nil
	}
	for _, entry := range rows.IndexHead(kind, key, limit) {
		objects = append(objects, get[T](rows, entry.Ref))
	}
	return objects
}

// orderedObjects yields the objects of an ordered index from its head, and reads little more than is taken.
func orderedObjects[T kinds.Object](rows Rows, kind kinds.Kind, key Key) iter.Seq[T] {
	return func(yield func(T) bool) {
		for done, limit := 0, 8; ; done, limit = limit, 4*limit {
			head := rows.IndexHead(kind, key, limit)
			for _, entry := range head[min(done, len(head)):] {
				if object, ok := rows.Get(entry.Ref).(T); ok && !yield(object) {
					return
				}
			}
			if len(head) < limit {
				return
			}
		}
	}
}
