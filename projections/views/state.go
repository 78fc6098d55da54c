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
	// Listed returns the objects that have a listed mark, by tenant and name.
	Listed(kind kinds.Kind, mark Mark) []kinds.Ref
	Count(kind kinds.Kind, mark Mark) int
	// Tally returns the counts of the marks that start with a prefix, by the rest of each mark.
	Tally(kind kinds.Kind, prefix Mark) map[string]int
	// Front returns up to limit objects from the front of a line. They last until the next event.
	Front(kind kinds.Kind, line Mark, limit int) []Ranked
	// Behind returns up to limit entries of a line that come after one, which need not be in it.
	Behind(kind kinds.Kind, line Mark, after Ranked, limit int) []Ranked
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

func listed[T kinds.Object](rows Rows, kind kinds.Kind, mark Mark) []T {
	var objects []T
	for _, ref := range rows.Listed(kind, mark) {
		if object, ok := rows.Get(ref).(T); ok {
			objects = append(objects, object)
		}
	}
	return objects
}

func front[T kinds.Object](rows Rows, kind kinds.Kind, line Mark, limit int) (objects []T) {
	if limit <= 0 {
		return nil
	}
	for _, entry := range rows.Front(kind, line, limit) {
		objects = append(objects, get[T](rows, entry.Ref))
	}
	return objects
}

// inLine yields a line's objects from the front, and reads little more than is taken.
func inLine[T kinds.Object](rows Rows, kind kinds.Kind, line Mark) iter.Seq[T] {
	return func(yield func(T) bool) {
		for done, limit := 0, 8; ; done, limit = limit, 4*limit {
			front := rows.Front(kind, line, limit)
			for _, entry := range front[min(done, len(front)):] {
				if object, ok := rows.Get(entry.Ref).(T); ok && !yield(object) {
					return
				}
			}
			if len(front) < limit {
				return
			}
		}
	}
}
