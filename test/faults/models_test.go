package faults_test

import (
	"maps"
	"slices"
	"sync"
	"testing"
	"time"

	"github.com/anishathalye/porcupine"
)

// checkTimeout bounds the search for an order. Past it a history counts as faulty.
const checkTimeout = time.Minute

// call is one request with its outcome, on an object whose state is S.
type call[S comparable] interface {
	// after reports whether the outcome can follow a state, and returns the next.
	after(S) (S, bool)
}

// history is what callers saw of some objects of one kind.
type history[S comparable] struct {
	mu    sync.Mutex
	calls map[string][]porcupine.Operation
}

// epoch gives times a monotonic reading, and the log's own times one scale with them.
var epoch = time.Now()

// add takes a call that ends now.
func (h *history[S]) add(object string, began time.Time, c call[S]) {
	h.addBetween(object, began, time.Now(), c)
}

func (h *history[S]) addBetween(object string, began, ended time.Time, c call[S]) {
	h.mu.Lock()
	defer h.mu.Unlock()
	if h.calls == nil {
		h.calls = map[string][]porcupine.Operation{}
	}
	h.calls[object] = append(h.calls[object], porcupine.Operation{Input: c, Call: int64(began.Sub(epoch)), Return: int64(ended.Sub(epoch))})
}

// faulty returns the objects for which no order of the calls explains their outcomes.
func (h *history[S]) faulty(start func(object string) S) (objects []string) {
	for _, object := range slices.Sorted(maps.Keys(h.calls)) {
		model := porcupine.Model{
			Init: func() any { return start(object) },
			Step: func(state, input, _ any) (bool, any) {
				s, _ := state.(S)
				c, _ := input.(call[S])
				next, possible := c.after(s)
				return possible, next
			},
		}
		if porcupine.CheckOperationsTimeout(model, h.calls[object], checkTimeout) != porcupine.Ok {
			objects = append(objects, object)
		}
	}
	return objects
}

// register is an actor that only updates change.
type register struct {
	version uint64
	value   string
}

type readRegister struct{ register }

func (c readRegister) after(s register) (register, bool) { return s, s == c.register }

// swapRegister is an update that names the version which it expects.
type swapRegister struct {
	expected uint64
	value    string
	refused  bool
}

func (c swapRegister) after(s register) (register, bool) {
	if c.refused {
		return s, s.version != c.expected
	}
	return register{c.expected + 1, c.value}, s.version == c.expected
}

const itemCount = 2

// leases is a pool.
type leases [itemCount]struct {
	owner string
	fence uint64
}

type acquireItem struct {
	item    int
	owner   string
	fence   uint64
	refused bool
}

func (c acquireItem) after(s leases) (leases, bool) {
	if c.refused {
		for _, item := range s {
			if item.owner == "" {
				return s, false
			}
		}
		return s, true
	}
	item := &s[c.item]
	possible := item.owner == "" && c.fence > item.fence
	item.owner, item.fence = c.owner, c.fence
	return s, possible
}

type releaseItem struct {
	item    int
	owner   string
	refused bool
}

func (c releaseItem) after(s leases) (leases, bool) {
	holds := s[c.item].owner == c.owner
	if holds {
		s[c.item].owner = ""
	}
	return s, holds != c.refused
}

type readItem struct {
	item  int
	owner string
}

func (c readItem) after(s leases) (leases, bool) { return s, s[c.item].owner == c.owner }

// counter is an actor's state. It may go back only after the log has told of a loss, and never
// behind an acknowledged suspend. A second copy that saved or served would do either, or jump ahead.
type counter struct {
	count, saved int
	// unanswered increments may yet show.
	unanswered int
	// lost is set from a loss until the next increment.
	lost bool
}

type increment struct{ to int }

func (c increment) after(s counter) (counter, bool) {
	skipped := c.to - s.count - 1
	possible := skipped >= 0 && skipped <= s.unanswered || skipped < 0 && s.lost && c.to > s.saved
	s.count, s.unanswered, s.lost = c.to, s.unanswered-max(0, skipped), false
	return s, possible
}

type unansweredIncrement struct{}

func (unansweredIncrement) after(s counter) (counter, bool) {
	s.unanswered++
	return s, true
}

type suspension struct{}

func (suspension) after(s counter) (counter, bool) {
	if !s.lost {
		s.saved = s.count
	}
	return s, true
}

type loss struct{}

func (loss) after(s counter) (counter, bool) {
	s.lost = true
	return s, true
}

func allowed[S comparable](calls ...call[S]) bool {
	var h history[S]
	for i, c := range calls {
		at := epoch.Add(time.Duration(i) * time.Second)
		h.addBetween("x", at, at, c)
	}
	return len(h.faulty(func(string) (zero S) { return zero })) == 0
}

func TestTheModelsAllowOnlyWhatIsPromised(t *testing.T) {
	first := acquireItem{owner: "a", fence: 5}
	for name, verdict := range map[string]struct{ got, want bool }{
		"an update and its read":   {allowed[register](swapRegister{value: "a"}, readRegister{register{1, "a"}}), true},
		"a stale read":             {allowed[register](swapRegister{value: "a"}, readRegister{}), false},
		"a stale refusal":          {allowed[register](swapRegister{value: "a"}, swapRegister{expected: 1, refused: true}), false},
		"a lease after another":    {allowed[leases](first, releaseItem{owner: "a"}, acquireItem{owner: "b", fence: 6}), true},
		"a doubled lease":          {allowed[leases](first, acquireItem{owner: "b", fence: 6}), false},
		"a fence that stands":      {allowed[leases](first, releaseItem{owner: "a"}, first), false},
		"a lost lease":             {allowed[leases](first, releaseItem{owner: "a", refused: true}), false},
		"a loss that was told":     {allowed[counter](increment{1}, suspension{}, increment{2}, loss{}, increment{2}), true},
		"a loss that was not":      {allowed[counter](increment{1}, increment{2}, increment{2}), false},
		"a loss of what was saved": {allowed[counter](increment{1}, increment{2}, suspension{}, loss{}, increment{2}), false},
		"a late unanswered call":   {allowed[counter](unansweredIncrement{}, increment{1}, increment{3}), true},
		"an old copy's return":     {allowed[counter](increment{1}, increment{2}, increment{3}, loss{}, increment{1}, increment{4}), false},
	} {
		if verdict.got != verdict.want {
			t.Errorf("%s: allowed is %v", name, verdict.got)
		}
	}
}
