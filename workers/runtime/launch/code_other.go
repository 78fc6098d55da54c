//go:build !linux

package launch

func (r *Run) withReadOnlyCode(start func() error) error { return start() }
