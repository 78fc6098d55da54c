package projections

import "cmp"

// Scratch calls try with a transaction that is thrown away afterwards. It has a cache of its
// own and reads the views as of one commit, so any number may run beside the writer's.
func (s *Store) Scratch(try func(*Txn) error) error {
	return s.view(func(r *reader) error {
		head, err := r.head()
		if err != nil {
			return err
		}
		scratch := &Store{config: s.config, folds: s.folds, observers: s.observers, db: s.db, cache: newCache()}
		scratch.feed.head = head
		txn := scratch.Begin()
		txn.stored = reader{source: r.source}
		defer txn.Discard()
		err = try(txn)
		return cmp.Or(txn.Err(), err)
	})
}
