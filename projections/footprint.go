package projections

// Footprint is what the views take of the machine, in bytes.
type Footprint struct {
	// Memory is Pebble's cache and memtables, which have a bound.
	Memory uint64
	// History is an estimate of the part on disk that grows with every event.
	History uint64
}

// Footprint costs the same however much the views hold.
func (s *Store) Footprint() (f Footprint, _ error) {
	err := s.view(func(*reader) error {
		metrics := s.db.Metrics()
		f.Memory = uint64(metrics.BlockCache.Size) + metrics.MemTable.Size + metrics.MemTable.ZombieSize
		for _, table := range []byte{historyTable, pastTable} {
			size, err := s.db.EstimateDiskUsage(key(table), beyond(key(table)))
			if f.History += size; err != nil {
				return err
			}
		}
		return nil
	})
	return f, err
}
