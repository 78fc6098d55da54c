package broker

import (
	"cmp"
	"maps"
	"slices"
	"sync"
	"time"

	"go.uber.org/zap"
)

const (
	// maxUnsent bounds what waits for all outside clients together.
	maxUnsent = 64 << 20
	// maxUnsentEach bounds it for one connection of a token. From 48 MiB on NATS would slow the
	// publisher down, which is the relay of all tenants' changes.
	maxUnsentEach = 32 << 20
	// checkInterval is short enough that NATS can copy only a few tens of MiB between two checks.
	checkInterval = 10 * time.Millisecond
)

// client is a connection from outside the process.
type client struct {
	socket
	// tokenUID and tenant are empty for the admin.
	tokenUID, tenant, principal string
	// unsent is as of the last check.
	unsent  int64
	dropped bool
}

// clients bounds the connections of each token, and the bytes that wait for clients that do not read.
type clients struct {
	logger *zap.Logger

	mu   sync.Mutex
	open map[uint64]*client
	// checking is set while run runs, which is for as long as there are clients.
	checking bool
}

// add refuses a client whose token has limit connections already. A limit of 0 is none.
func (c *clients) add(id uint64, joining *client, limit int) (used int, added bool) {
	c.mu.Lock()
	defer c.mu.Unlock()
	for otherID, other := range c.open {
		if limit == 0 || otherID == id || other.tokenUID != joining.tokenUID {
			continue
		}
		if conn, _ := other.state(); conn != nil {
			used++
		}
	}
	if limit > 0 && used >= limit {
		return used, false
	}
	c.open[id] = joining
	if !c.checking {
		c.checking = true
		go c.run()
	}
	return used, true
}

func (c *clients) run() {
	for more := true; more; {
		time.Sleep(checkInterval)
		var slow []client
		slow, more = c.check()
		for _, dropped := range slow {
			dropped.close()
			c.logger.Warn("a client that does not keep up was disconnected",
				zap.String("principal", dropped.principal), zap.Int64("unsentBytes", dropped.unsent))
		}
	}
}

// check returns the clients to disconnect, and whether any client is left to check.
func (c *clients) check() (slow []client, more bool) {
	c.mu.Lock()
	defer c.mu.Unlock()
	var behind []*client
	for id, open := range c.open {
		conn, unsent := open.state()
		if conn == nil {
			delete(c.open, id)
		} else if unsent > 0 && !open.dropped {
			open.unsent = unsent
			behind = append(behind, open)
		}
	}
	for _, chosen := range toDrop(behind) {
		chosen.dropped = true
		slow = append(slow, *chosen)
	}
	c.checking = len(c.open) > 0
	return slow, c.checking
}

// toDrop picks the connections that are over their own bound. While the rest are over theirs
// together, it picks the slowest connection of the tenant for which the most bytes wait.
func toDrop(behind []*client) (drop []*client) {
	if len(behind) == 0 {
		return nil
	}
	slices.SortFunc(behind, func(a, b *client) int { return cmp.Compare(b.unsent, a.unsent) })
	var total int64
	unsent, kept := map[string]int64{}, map[string][]*client{}
	for _, c := range behind {
		if c.tokenUID != "" && c.unsent > maxUnsentEach {
			drop = append(drop, c)
			continue
		}
		total += c.unsent
		unsent[c.tenant] += c.unsent
		kept[c.tenant] = append(kept[c.tenant], c)
	}
	for total > maxUnsent {
		tenant := slices.MaxFunc(slices.Collect(maps.Keys(unsent)), func(a, b string) int { return cmp.Compare(unsent[a], unsent[b]) })
		slowest := kept[tenant][0]
		drop, kept[tenant] = append(drop, slowest), kept[tenant][1:]
		total -= slowest.unsent
		unsent[tenant] -= slowest.unsent
	}
	return drop
}
