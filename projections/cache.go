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
	counts  map[kindMark]int
	pulses  map[pulseKey]*v1.ActivityRow
	bytes   int
	// fronts outlast the rest, since they are dear to make again.
	fronts map[kindMark]*front
}

// cached is one object. Without wire it does not exist.
type cached struct {
	wire    []byte
	decoded kinds.Object
}

func newCache() cache {
	return cache{objects: map[kinds.Ref]*cached{}, counts: map[kindMark]int{}, pulses: map[pulseKey]*v1.ActivityRow{}, fronts: map[kindMark]*front{}}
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

func (c *cache) count(stored *reader, counter kindMark) int {
	count, known := c.counts[counter]
	if !known {
		count = stored.Count(counter.kind, counter.mark)
		c.counts[counter] = count
	}
	return count
}

func (c *cache) pulse(stored *reader, k pulseKey) *v1.ActivityRow {
	if c.pulses[k] == nil {
		c.pulses[k] = stored.decodePulse(stored.row(k.key()), k.step)
	}
	return c.pulses[k]
}

func (c *cache) full() bool {
	return len(c.objects)+len(c.counts)+len(c.pulses) > maxCachedRows || c.bytes > maxCachedBytes
}

func (c *cache) clear() {
	clear(c.objects)
	clear(c.counts)
	clear(c.pulses)
	c.bytes = 0
}
