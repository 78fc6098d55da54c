package quantity_test

import (
	"fmt"
	"testing"

	"github.com/roost/roost/proto/syntax/quantity"
)

func TestAmountsAsPeopleWriteThem(t *testing.T) {
	for text, want := range map[string]int64{"": 0, "2": 2000, "0.5": 500, ".25": 250, "500m": 500, "1.001": 1001} {
		if got, err := quantity.MilliCPU(text); got != want || err != nil {
			t.Errorf("%q is %d, %v, want %d", text, got, err, want)
		}
	}
	for text, want := range map[string]int64{"": 0, "100": 100, "2G": 2e9, "512Mi": 512 << 20, "1.5 GiB": 3 << 29, "1024Ti": quantity.Max} {
		if got, err := quantity.Bytes(text); got != want || err != nil {
			t.Errorf("%q is %d, %v, want %d", text, got, err, want)
		}
	}
}

func TestABadAmountIsQuotedBesideAGoodOne(t *testing.T) {
	for _, text := range []string{"-1", "1,5", "2Gi", "m", "1e3", "NaN"} {
		if _, err := quantity.MilliCPU(text); fmt.Sprint(err) != `must be cores, such as "2" or "500m", not "`+text+`"` {
			t.Errorf("%q gives %v", text, err)
		}
	}
	// Kubernetes reads "512m" as half a byte, which nobody means.
	for _, text := range []string{"512m", "-1Gi", "Gi", "1025Ti"} {
		if _, err := quantity.Bytes(text); fmt.Sprint(err) != `must be a size, such as "512Mi" or "2G", not "`+text+`"` {
			t.Errorf("%q gives %v", text, err)
		}
	}
}
