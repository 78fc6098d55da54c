package projections

import (
	"strconv"
	"testing"
)

func TestFilterKeepsEveryLiveReceiptAndShedsTheRest(t *testing.T) {
	const commits, live = 5000, 1000
	id := func(sequence uint64) receiptID { return receiptIDOf("admin", strconv.FormatUint(sequence, 10)) }
	var filter receiptFilter
	for sequence := uint64(1); sequence <= commits; sequence++ {
		if sequence > live {
			filter.forget(sequence - live)
			if oldest := sequence - live + 1; !filter.mayHave(id(oldest)) {
				t.Fatalf("receipt %d was lost at commit %d", oldest, sequence)
			}
		}
		filter.add(id(sequence), sequence)
	}
	for sequence := uint64(1); sequence < commits-2*live; sequence++ {
		if filter.mayHave(id(sequence)) {
			t.Fatalf("receipt %d is still there", sequence)
		}
	}
}
