package views

import (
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
