// Package decidetest holds objects in memory, so that a test can run a decision with no log and no store.
package decidetest

import (
	"cmp"
	"maps"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/google/uuid"
	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/types/known/timestamppb"

	"github.com/roost/roost/commands/decision"
	"github.com/roost/roost/projections/views"
	"github.com/roost/roost/proto/kinds"
	v1 "github.com/roost/roost/proto/roost/v1"
	"github.com/roost/roost/proto/subjects"
)

// World is a views.Rows that computes every index from the objects at each read.
type World struct {
	// Now is the time of the next command.
	Now time.Time

	t       *testing.T
	folds   map[kinds.Kind]views.Fold
	objects map[kinds.Ref]kinds.Object
}

// New returns an empty world that knows the kinds of the folds.
func New(t *testing.T, folds ...views.Fold) *World {
	w := &World{Now: time.Unix(1_000_000, 0), t: t, folds: map[kinds.Kind]views.Fold{}, objects: map[kinds.Ref]kinds.Object{}}
	for _, fold := range folds {
		w.folds[fold.Kind] = fold
	}
	return w
}

// Tenant returns a READY tenant whose uid is its name.
func Tenant(name string, spec *v1.TenantSpec) *v1.Tenant {
	return &v1.Tenant{Metadata: &v1.Metadata{Name: name, Uid: name}, Spec: spec, Status: &v1.TenantStatus{State: v1.Tenant_READY}}
}

// Worker returns an ACTIVE worker.
func Worker(name string, spec *v1.WorkerSpec) *v1.Worker {
	return &v1.Worker{Metadata: &v1.Metadata{Name: name}, Spec: spec, Status: &v1.WorkerStatus{State: v1.Worker_ACTIVE}}
}

// Put adds objects, or replaces those of the same names.
func (w *World) Put(objects ...kinds.Object) {
	for _, object := range objects {
		w.objects[kinds.RefOf(object)] = object
	}
}

// State reads the world.
func (w *World) State() views.State { return views.State{Rows: w} }

// Send decides a command and applies its events. It returns their types, with spaces between.
func (w *World) Send(verbs []decision.Verb, name subjects.Verb, ref kinds.Ref, request proto.Message) (string, error) {
	w.t.Helper()
	verb := verbs[slices.IndexFunc(verbs, func(verb decision.Verb) bool { return verb.Name == name })]
	outcome, err := verb.Decide(w.State(), decision.Stamp{Ref: ref, Time: w.Now, Seed: uuid.New()}, request)
	if err != nil {
		return "", err
	}
	var types []string
	for _, fact := range outcome.Facts {
		w.Apply(fact.Ref, fact.Event)
		types = append(types, string(kinds.TypeOf(fact.Event)))
	}
	return strings.Join(types, " "), nil
}

// Apply folds one event into an object. It fails the test if the event is illegal.
func (w *World) Apply(ref kinds.Ref, event proto.Message) {
	w.t.Helper()
	now, current := timestamppb.New(w.Now), w.objects[ref]
	if current != nil {
		current.GetMetadata().UpdateTime = now
	}
	next, deleted, err := w.folds[ref.Kind].Apply(current, proto.Clone(event))
	if err != nil {
		w.t.Fatal(err)
	}
	if deleted {
		delete(w.objects, ref)
		return
	}
	metadata := next.GetMetadata()
	if current == nil {
		metadata.Tenant, metadata.Name, metadata.Uid = ref.Tenant, ref.Name, uuid.NewString()
		metadata.CreateTime, metadata.UpdateTime = now, now
	}
	metadata.Version++
	w.objects[ref] = next
}

// Get implements views.Rows.
func (w *World) Get(ref kinds.Ref) kinds.Object { return w.objects[ref] }

// Indexed implements views.Rows.
func (w *World) Indexed(kind kinds.Kind, key views.Key) []kinds.Ref {
	return slices.DeleteFunc(w.refs(kind), func(ref kinds.Ref) bool { return !slices.Contains(w.keysOf(ref).Indexed, key) })
}

// Count implements views.Rows.
func (w *World) Count(kind kinds.Kind, key views.Key) int { return w.CountsByPrefix(kind, key)[""] }

// CountsByPrefix implements views.Rows.
func (w *World) CountsByPrefix(kind kinds.Kind, prefix views.Key) map[string]int {
	counts := map[string]int{}
	add := func(key views.Key, amount int) {
		if rest, found := strings.CutPrefix(string(key), string(prefix)); found {
			counts[rest] += amount
		}
	}
	for _, ref := range w.refs(kind) {
		keys := w.keysOf(ref)
		for _, key := range keys.Counted {
			add(key, 1)
		}
		for _, sum := range keys.Summed {
			add(sum.Key, sum.Amount)
		}
	}
	return counts
}

// IndexHead implements views.Rows.
func (w *World) IndexHead(kind kinds.Kind, index views.Key, limit int) []views.Entry {
	entries := w.ordered(kind, index)
	return entries[:min(limit, len(entries))]
}

// IndexAfter implements views.Rows.
func (w *World) IndexAfter(kind kinds.Kind, index views.Key, after views.Entry, limit int) []views.Entry {
	entries := slices.DeleteFunc(w.ordered(kind, index), func(entry views.Entry) bool { return compareEntries(entry, after) <= 0 })
	return entries[:min(limit, len(entries))]
}

// NamesAfter implements views.Rows.
func (w *World) NamesAfter(after kinds.Ref, limit int) (names []string) {
	for _, ref := range w.refs(after.Kind) {
		if ref.Tenant == after.Tenant && ref.Name > after.Name && len(names) < limit {
			names = append(names, ref.Name)
		}
	}
	return names
}

func (w *World) refs(kind kinds.Kind) []kinds.Ref {
	return slices.DeleteFunc(slices.SortedFunc(maps.Keys(w.objects), compareRefs), func(ref kinds.Ref) bool { return ref.Kind != kind })
}

func (w *World) keysOf(ref kinds.Ref) views.Keys {
	keys := w.folds[ref.Kind].Keys(w.objects[ref])
	state, _ := ref.Kind.Status(w.objects[ref])
	keys.Indexed = append(keys.Indexed, views.InState(state))
	keys.Counted = append(keys.Counted, views.InState(state))
	return keys
}

func (w *World) ordered(kind kinds.Kind, index views.Key) (entries []views.Entry) {
	for _, ref := range w.refs(kind) {
		for _, entry := range w.keysOf(ref).Ordered {
			if entry.Key == index {
				entries = append(entries, views.Entry{Score: entry.Score, Ref: ref})
			}
		}
	}
	slices.SortFunc(entries, compareEntries)
	return entries
}

func compareRefs(a, b kinds.Ref) int {
	return cmp.Or(cmp.Compare(a.Tenant, b.Tenant), cmp.Compare(a.Name, b.Name))
}

func compareEntries(a, b views.Entry) int {
	return cmp.Or(cmp.Compare(a.Score, b.Score), compareRefs(a.Ref, b.Ref))
}
