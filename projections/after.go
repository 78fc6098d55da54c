package projections

import (
	"github.com/roost/roost/proto/kinds"
)

// After shows visit the objects of a kind and tenant that come after a name, in order, until it returns
// false or a page's worth has been examined. It reports whether none is left.
func (s *Store) After(after kinds.Ref, visit func(kinds.Object) bool) (last bool, err error) {
	err = s.view(func(r *reader) error {
		examined := 0
		for _, wire := range r.rows(append(objectKey(after), 0), beyond(key(objectTable, string(after.Kind), after.Tenant))) {
			object := r.decode(after.Kind, wire)
			if examined++; object == nil || !visit(object) || examined == maxPageExamined {
				return nil
			}
		}
		last = true
		return nil
	})
	return last, err
}
