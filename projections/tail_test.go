package projections

import (
	"testing"

	"github.com/roost/roost/proto/kinds"
	v1 "github.com/roost/roost/proto/roost/v1"
)

func TestTheTailAnswersOnlyForWhatItHolds(t *testing.T) {
	var newest tail
	add := func(position uint64) {
		ref := kinds.Actor.Ref([]string{"even", "odd"}[position%2], "a")
		row, err := appendChange(nil, &v1.Change{Position: position, Object: make([]byte, maxTailBytes/10-100)})
		if err != nil {
			t.Fatal(err)
		}
		newest.add([]Applied{{Position: position, Ref: ref}}, row)
	}
	for position := range uint64(30) {
		add(position + 1)
	}
	page, held := newest.page(26, 30, ChangeFilter{Tenant: "odd"}, 0)
	if !held || page.Through != 30 || len(page.Changes) != 2 || page.Changes[0].Position != 27 || page.Changes[1].Position != 29 {
		t.Errorf("the odd ones after 26 are %d through %d", len(page.Changes), page.Through)
	}
	expect := func(after, head uint64, want bool) {
		t.Helper()
		if _, held := newest.page(after, head, ChangeFilter{}, 1); held != want {
			t.Errorf("after %d of %d: held is %t", after, head, held)
		}
	}
	expect(20, 30, true)
	expect(19, 30, false)
	expect(31, 30, false)
	expect(30, 40, false) // a restore has made the position jump
	add(41)
	expect(40, 41, true)
	expect(39, 41, false)
}
