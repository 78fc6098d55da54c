package projections

import (
	"github.com/roost/roost/proto/kinds"
	v1 "github.com/roost/roost/proto/roost/v1"
)

// The cache is emptied between two commits once it holds this much.
const (
	maxCachedRows  = 2048
	maxCachedBytes = 8 << 20
)

// cache holds the objects and counts that the writer has read or changed lately.
// Within a commit it is the pending state; beyond one it spares Pebble the reads of
// tenants and templates, which nearly every command makes.
type cache struct {
	objects map[kinds.Ref]*cached
	counts  map[kindKey]int
	buckets map[bucketKey]*v1.ActivityRow
	bytes   int
	// heads are kept when the rest is cleared, since they cost more to read again.
	heads map[kindKey]*indexHead
}

// cached is one object. If wire is nil, the object is known not to exist.
type cached struct {
	wire    []byte
	decoded kinds.Object
}

func newCache() cache {
	return cache{
		objects: map[kinds.Ref]*cached{},
		counts:  map[kindKey]int{},
		buckets: map[bucketKey]*v1.ActivityRow{},
		heads:   map[kindKey]*indexHead{},
	}
}

func (c *cache) object(stored *reader, ref kinds.Ref) *cached {
	if entry := c.objects[ref]; entry != nil {
		return entry
	}
	return c.put(ref, cached{wire: stored.row(objectKey(ref))})
}

func (c *cache) put(ref kinds.Ref, entry cached) *cached {
	c.objects[ref] = &entry
	c.bytes += len(entry.wire)
	return &entry
}

func (c *cache) count(stored *reader, counter kindKey) int {
	count, known := c.counts[counter]
	if !known {
		count = stored.Count(counter.kind, counter.name)
		c.counts[counter] = count
	}
	return count
}

func (c *cache) bucket(stored *reader, k bucketKey) *v1.ActivityRow {
	if c.buckets[k] == nil {
		c.buckets[k] = stored.decodeBucket(stored.row(k.key()), k.step)
	}
	return c.buckets[k]
}

func (c *cache) full() bool {
	return len(c.objects)+len(c.counts)+len(c.buckets) > maxCachedRows || c.bytes > maxCachedBytes
}

func (c *cache) clear() {
	clear(c.objects)
	clear(c.counts)
	clear(c.buckets)
	c.bytes = 0
}
