package access

import "sync"

// Shares divides a bounded amount among tenants. Each may hold only so many times what is
// still free, so however many flood it, there is room for one that holds nothing.
type Shares struct {
	total  int
	factor Factor

	mu   sync.Mutex
	used int
	held map[string]int
}

// Factor is how many times the free amount a tenant may hold.
type Factor float64

const (
	// Generous lets a tenant that is alone have eight ninths.
	Generous Factor = 8
	// Even lets it have one half.
	Even Factor = 1
	// Strict lets it have one ninth. It is for a queue, in which all that one holds is ahead of the others.
	Strict Factor = 1.0 / 8
)

// NewShares returns shares of which nothing is held.
func NewShares(total int, factor Factor) *Shares {
	return &Shares{total: total, factor: factor, held: map[string]int{}}
}

// Take reports whether there is room. The tenant "" is the admin, whom only the total binds.
func (s *Shares) Take(tenant string, amount int) bool {
	s.mu.Lock()
	defer s.mu.Unlock()
	free := s.total - s.used
	if amount > free || tenant != "" && amount > 0 && float64(s.held[tenant]) > float64(s.factor)*float64(free) {
		return false
	}
	s.used += amount
	s.held[tenant] += amount
	return true
}

// Give undoes a Take.
func (s *Shares) Give(tenant string, amount int) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.used -= amount
	s.held[tenant] -= amount
	if s.held[tenant] == 0 {
		delete(s.held, tenant)
	}
}

// Used is what all hold together.
func (s *Shares) Used() int {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.used
}
