//go:build !linux

package launch

func (r *Run) guardingCode(start func() error) error { return start() }
