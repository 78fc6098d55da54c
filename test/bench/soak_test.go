package main

import (
	"strings"
	"testing"
)

func TestSoakFailsOnlyForLastingGrowth(t *testing.T) {
	var all levels
	for i := range soakSamples {
		all.note("a leak", float64(i), 20)
		all.note("a cache that fills", float64(min(10*i, 250)), 20)
		all.note("a sawtooth", float64(i%10*10), 20)
	}
	if err := all.grown(); err == nil || !strings.HasPrefix(err.Error(), "a leak grew from 45.0 to 105.0") || strings.Contains(err.Error(), "\n") {
		t.Fatalf("got %v, want only the leak", err)
	}
}
