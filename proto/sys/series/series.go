// Package series keeps the labels that name tenants' objects from making metrics grow with those.
package series

// Other stands in for the names that get no series of their own. No object can be called so.
const Other = "_other"

// Limit admits the first objects that it is asked about. One tenant gets a half of them at most. It is not safe for concurrent use.
type Limit struct {
	most     int
	admitted map[[2]string]bool
	byTenant map[string]int
}

// NewLimit returns one that admits so many.
func NewLimit(most int) *Limit {
	return &Limit{most: most, admitted: map[[2]string]bool{}, byTenant: map[string]int{}}
}

// Admits reports whether an object gets series of its own.
func (l *Limit) Admits(tenant, name string) bool {
	key := [2]string{tenant, name}
	if !l.admitted[key] && len(l.admitted) < l.most && l.byTenant[tenant] < l.most/2 {
		l.admitted[key] = true
		l.byTenant[tenant]++
	}
	return l.admitted[key]
}
