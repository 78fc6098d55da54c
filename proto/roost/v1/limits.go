package roostv1

import "strings"

// Amounts are a sandbox's limits as numbers, or a sum of such. 0 means none.
type Amounts struct {
	MilliCPU, MemoryBytes, DiskBytes int64
}

// Plus returns the sum.
func (a Amounts) Plus(b Amounts) Amounts {
	return Amounts{a.MilliCPU + b.MilliCPU, a.MemoryBytes + b.MemoryBytes, a.DiskBytes + b.DiskBytes}
}

// Resources is the part that counts against a worker's capacity.
func (a Amounts) Resources() *Resources {
	return &Resources{MilliCpu: a.MilliCPU, MemoryBytes: a.MemoryBytes}
}

// CacheKey names the snapshot's bytes in a worker's cache.
func (x *SnapshotSpec) CacheKey() string {
	return x.GetArea() + "." + strings.ReplaceAll(x.GetContent().GetDigest(), ":", "-")
}
