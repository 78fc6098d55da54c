package boskossync

import (
	"io/fs"
	"os"

	"github.com/roost/roost/commands/boskos/boskosfile"
)

// reading is the file at one moment: its text, or why it cannot be read.
type reading struct {
	text, failure string
}

// rereadEvery is the number of polls after which the file is read even if its size and time are
// unchanged, since a writer can leave them as they were.
const rereadEvery = 20

// configFile polls a file. Most polls only stat it, since it may be large.
type configFile struct {
	path string
	last reading
	// info is from just before the last reading, and polls counts those since.
	info  fs.FileInfo
	polls int
}

func (f *configFile) read() reading {
	f.info, _ = os.Stat(f.path) // the read below reports any error
	text, err := boskosfile.ReadConfigText(f.path)
	f.last, f.polls = reading{text: string(text)}, 0
	if err != nil {
		f.last = reading{failure: err.Error()}
	}
	return f.last
}

// changed polls the file once. It follows links, so it sees every way of replacing the file, which
// watching the directory's events would not.
func (f *configFile) changed() bool {
	info, err := os.Stat(f.path)
	f.polls++
	same := err == nil && f.info != nil && os.SameFile(info, f.info) && info.Size() == f.info.Size() && info.ModTime().Equal(f.info.ModTime())
	if before := f.last; !same || f.polls >= rereadEvery {
		return f.read() != before
	}
	return false
}
