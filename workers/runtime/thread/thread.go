// Package thread runs a function on a thread that nothing else uses afterwards, so that the function may move it into
// a namespace or a control group. It is used on a worker.
package thread

import "runtime"

// RunDisposable calls run on a thread that ends afterwards, and returns its error.
func RunDisposable(run func() error) error {
	done := make(chan error)
	go func() {
		// A goroutine that ends while it is locked takes its thread with it.
		runtime.LockOSThread()
		if !isMain() {
			done <- run()
			return
		}
		// The main thread never ends, and /proc shows its namespaces as those of the whole process. While it is locked
		// here, the next goroutine gets another.
		defer runtime.UnlockOSThread()
		done <- RunDisposable(run)
	}()
	return <-done
}
