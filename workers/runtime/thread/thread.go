// Package thread runs a function on a thread that nothing else uses afterwards, so that
// the function may move it into a namespace or a control group.
package thread

import "runtime"

// RunDisposable returns the error of run.
func RunDisposable(run func() error) error {
	done := make(chan error)
	go func() {
		// A goroutine that ends while it is locked takes its thread with it.
		runtime.LockOSThread()
		if !isMain() {
			done <- run()
			return
		}
		// The main thread would stay, and it stands for the whole process. While it is
		// held here, the next goroutine gets another.
		defer runtime.UnlockOSThread()
		done <- RunDisposable(run)
	}()
	return <-done
}
