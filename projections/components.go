package projections

import (
	"slices"

	"github.com/roost/roost/projections/views"
	"github.com/roost/roost/proto/codec"
	"github.com/roost/roost/proto/kinds"
)

// Components returns a page of an application's components as roost.v1.Component, by kind and
// name. A state that is not empty keeps only those with that verdict.
func (s *Store) Components(app kinds.Ref, state string, check views.WakeCheck, paging Paging) (Page, error) {
	members := kindMark{kinds.Application, views.MembersOf(app)}
	prefix := members.linePrefix()
	var judge views.Judge
	return s.page(scan{
		prefix: prefix, filter: state,
		begin: func(r *reader) error {
			if judge = (views.State{Rows: r}).Judge(check); r.row(objectKey(app)) == nil {
				return app.NotFound()
			}
			return nil
		},
		item: func(_ *reader, key, _ []byte) ([]byte, error) {
			component := judge.Component(views.ComponentAt(members.entryAt(key[len(prefix):])))
			if state != "" && component.GetState().String() != state {
				return nil, nil
			}
			return codec.Marshal(component)
		},
	}, paging)
}

// stirred is the applications whose verdicts a transaction may have changed, in the order of the events.
type stirred struct {
	queue  []kinds.Ref
	queued map[kinds.Ref]bool
}

// NextStirred takes one of the applications whose verdicts may not be as they were logged.
func (t *Txn) NextStirred() (app kinds.Ref, found bool) {
	if len(t.stirred.queue) == 0 {
		return app, false
	}
	app, t.stirred.queue = t.stirred.queue[0], t.stirred.queue[1:]
	delete(t.stirred.queued, app)
	return app, true
}

// flagUnsettled marks an event of each tenant whose stirred applications were not all taken.
func (t *Txn) flagUnsettled() {
	if len(t.stirred.queue) == 0 {
		return
	}
	tenants := map[string]bool{}
	for _, app := range t.stirred.queue {
		tenants[app.Tenant] = true
	}
	for i, event := range slices.Backward(t.applied) {
		t.applied[i].Unsettled = tenants[event.Ref.Tenant]
		delete(tenants, event.Ref.Tenant)
	}
}

// memberIndex implements views.Index.
type memberIndex struct{ *Txn }

func (m memberIndex) List(kind kinds.Kind, mark views.Mark, ref kinds.Ref, present bool) {
	m.list(kindMark{kind, mark}, ref, present)
}

func (m memberIndex) Rank(line views.Mark, entry views.Ranked, present bool) {
	m.rank(entry.Ref, views.Rank{Line: line, At: entry.At}, present)
}

func (m memberIndex) Add(kind kinds.Kind, mark views.Mark, amount int) {
	m.counted[kindMark{kind, mark}] += amount
}

func (m memberIndex) Stir(app kinds.Ref) {
	if m.stirred.queued == nil {
		m.stirred.queued = map[kinds.Ref]bool{}
	}
	if !m.stirred.queued[app] {
		m.stirred.queued[app], m.stirred.queue = true, append(m.stirred.queue, app)
	}
}
