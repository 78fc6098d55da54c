package launch

import (
	"os"
	"path/filepath"

	"github.com/roost/roost/workers/runtime/process"
)

func (r *Run) startProcess() error {
	r.launcher.starting <- struct{}{}
	defer func() { <-r.launcher.starting }()
	return r.startWithFiles(r.openFiles, func(files [3]*os.File) error {
		started, err := process.Start(process.Spec{
			Path: r.executablePath(), Args: r.settled.args, Env: r.settled.entries(), Dir: r.settled.dir,
			Files: files, Terminal: r.order.Spec.GetTerminal() != nil, Record: filepath.Join(r.order.Folder, processFile),
		})
		if err == nil {
			r.use(started, started.Pid())
		}
		return err
	})
}

// Strays is how many processes the program left behind. Call it after Stop.
func (r *Run) Strays() int {
	if p, ok := r.instance.(*process.Process); ok {
		return p.Strays()
	}
	return 0
}
