package launch

import (
	"sync"
	"testing"

	v1 "github.com/roost/roost/proto/roost/v1"
)

func TestTwoWorkersOfOneMachineNeverChooseOnePort(t *testing.T) {
	// No program listens, so the kernel repeats itself many times in so many picks.
	const each = 400
	chosen := map[uint32]bool{}
	for range 2 {
		table := &portTable{taken: &sync.Map{}}
		t.Cleanup(table.release)
		for range each {
			number, err := table.choose(&v1.Port{Address: loopback})
			if err != nil {
				t.Fatal(err)
			}
			chosen[number] = true
		}
	}
	if len(chosen) != 2*each {
		t.Fatalf("%d of %d ports were chosen twice", 2*each-len(chosen), each)
	}
}
