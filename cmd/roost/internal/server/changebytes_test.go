package server

import "testing"

func TestChangesGetAGibibyteOrAShareOfASmallDisk(t *testing.T) {
	for disk, want := range map[uint64]int64{1 << 40: 1 << 30, 400 << 20: 25 << 20, 64 << 20: 16 << 20} {
		if got := changeBytesFor(disk); got != want {
			t.Errorf("on a disk of %d bytes: got %d, want %d", disk, got, want)
		}
	}
}
