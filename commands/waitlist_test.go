package commands

import (
	"testing"
	"testing/synctest"
	"time"

	"github.com/roost/roost/commands/decision"
	"github.com/roost/roost/projections/views"
	"github.com/roost/roost/proto/apierr"
	"github.com/roost/roost/proto/kinds"
	v1 "github.com/roost/roost/proto/roost/v1"
)

const testTicketTTL = 10 * time.Second

// waiting returns a command that queues for one index of pool p.
func waiting(ticket string, wait time.Duration) *command {
	wants := decision.QueueRequest{Index: "free", Ticket: ticket}
	return &command{ref: kinds.Pool.Ref("acme", "p"), wants: wants, arrived: time.Now(), wait: wait}
}

// poll is a caller who does not wait, and is not served. It returns how many are ahead of it.
func (l *waitlist) poll(ticket string) (ahead int) {
	l.next() // the writer calls it before each command, and it sweeps
	c := waiting(ticket, 0)
	ahead = l.enter(c).Ahead
	l.leave(c, true)
	return ahead
}

// The clock in these tests is synctest's, so no sleep takes any time.

func TestAQuietTicketStopsCountingAndIsThenForgotten(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		l := newWaitlist(testTicketTTL)
		expect := func(ticket string, want int) {
			t.Helper()
			if got := l.poll(ticket); got != want {
				t.Fatalf("%d are ahead of %s, want %d", got, ticket, want)
			}
		}
		expect("a", 0)
		expect("b", 1)

		time.Sleep(testTicketTTL)
		expect("b", 0)
		expect("a", 0) // it is back in time for its old position
		expect("b", 1)

		time.Sleep(testTicketTTL + forgetAfter)
		expect("b", 0)
		expect("a", 1)

		time.Sleep(testTicketTTL + forgetAfter)
		l.next()
		if l.entries != 0 || len(l.queues) != 0 || len(l.byObject) != 0 {
			t.Errorf("with nobody waiting, the waitlist is %+v", l)
		}
	})
}

func TestAHeldCommandComesBackWhenItsIndexGrowsOrItsWaitEnds(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		l := newWaitlist(testTicketTTL)
		first, second := waiting("", time.Hour), waiting("", time.Minute)
		for _, c := range []*command{first, second} {
			l.enter(c)
			l.hold(c)
		}
		expect := func(when string, want ...*command) {
			t.Helper()
			for i, c := range append(want, nil) {
				if got := l.next(); got != c {
					t.Fatalf("%s, command %d is %+v, want %+v", when, i, got, c)
				}
			}
		}
		other := kinds.Item.Ref("acme", "i")
		l.notify(other, []views.Key{"dirty"})
		expect("after another index grew")
		l.notify(other, []views.Key{"free"})
		expect("after their index grew", first)

		time.Sleep(time.Minute)
		expect("after the shorter wait", first, second)
		if l.enter(second).WillWait {
			t.Error("a command whose wait is over would wait again")
		}
	})
}

func TestACallerWhoHungUpHoldsNobodyUp(t *testing.T) {
	l := newWaitlist(testTicketTTL)
	gone := make(chan struct{})
	first, second := waiting("", time.Hour), waiting("", time.Hour)
	first.gone = gone
	l.enter(first)
	before := l.enter(second).Ahead
	close(gone)
	if after := l.enter(second).Ahead; before != 1 || after != 0 {
		t.Errorf("%d were ahead before the hang-up and %d after it, want 1 and 0", before, after)
	}
	l.enter(first)
	if !first.rejected || apierr.Code(first.result.err) != v1.Error_CANCELLED {
		t.Errorf("the command of the caller who hung up has the result %v", first.result.err)
	}
}
