package boskossync

import (
	"io/fs"
	"os"

	"github.com/roost/roost/cmd/roost/internal/boskosfile"
)

// reading is the file at one moment: its text, or why it cannot be read.
type reading struct {
	text, failure string
}

// rereadEvery is how many looks at most go by the file's size and time alone, which a writer can leave as they were.
const rereadEvery = 20

// configFile spares a large file most readings.
type configFile struct {
	path string
	last reading
	// info is from just before the last reading, and looks counts those since.
	info  fs.FileInfo
	looks int
}

func (f *configFile) read() reading {
	f.info, _ = os.Stat(f.path) // the reading tells of any fault
	text, err := boskosfile.ReadConfigText(f.path)
	if f.last, f.looks = (reading{text: string(text)}), 0; err != nil {
		f.last = reading{failure: err.Error()}
	}
	return f.last
}

// changed follows links, so no way of replacing the file goes unseen, as it could by its directory's events.
func (f *configFile) changed() bool {
	info, err := os.Stat(f.path)
	f.looks++
	same := err == nil && f.info != nil && os.SameFile(info, f.info) && info.Size() == f.info.Size() && info.ModTime().Equal(f.info.ModTime())
	if before := f.last; !same || f.looks >= rereadEvery {
		return f.read() != before
	}
	return false
}
