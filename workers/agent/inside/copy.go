package inside

import (
	"cmp"
	"context"
	"io/fs"
	"net/http"
	"net/url"
	"os"
	"path"
	"strconv"
	"syscall"
	"time"

	v1 "github.com/roost/roost/proto/roost/v1"
	"github.com/roost/roost/proto/subjects"
	"github.com/roost/roost/proto/sys/disk"
	"github.com/roost/roost/proto/sys/filetree"
	"github.com/roost/roost/workers/protocol/ingress"
)

// setDeadlines cuts a slow caller off after CopyTimeout, or when the actor goes to sleep. Calling done lifts the deadlines.
func (a Actor) setDeadlines(w http.ResponseWriter) (done func()) {
	controller, cut := http.NewResponseController(w), make(chan struct{})
	set := func(read, write time.Time) {
		// These fail only on a closed connection, and then so does the next read or write.
		_ = controller.SetReadDeadline(read)
		_ = controller.SetWriteDeadline(write)
	}
	set(time.Now().Add(a.CopyTimeout), time.Now().Add(a.CopyTimeout))
	stopWatching := context.AfterFunc(a.Awake, func() {
		defer close(cut)
		set(time.Now(), time.Now().Add(abortTimeout))
	})
	return func() {
		if stopWatching() {
			set(time.Time{}, time.Time{})
		} else {
			<-cut
		}
	}
}

func (a Actor) copyIn(w http.ResponseWriter, r *http.Request, call *v1.InsideCall) error {
	defer a.setDeadlines(w)()
	request := call.GetCopyIn()
	to := filetree.Destination{
		Dir:     a.DataDir,
		Path:    cmp.Or(string(call.GetRawPath()), request.GetPath()),
		Name:    cmp.Or(string(call.GetRawEntry()), request.GetEntry()),
		Scratch: a.Scratch,
		Placing: a.SnapshotLock,
		Limit:   ingress.CopyLimit(call.GetMaxCopyBytes()),
	}
	if limit := a.Run.DiskLimit(); limit > 0 {
		// A copy that went past the disk limit would get the program killed.
		if room := max(0, limit-disk.Usage(a.DataDir)); room < to.Limit.Bytes {
			to.Limit = filetree.Limit{Bytes: room, Origin: "what is left of the actor's disk limit"}
		}
	}
	if err := to.Limit.Check(request.GetSize()); err != nil {
		return err
	}
	// A sandbox's program may run as another user, who then owns its data directory and must own the copy too.
	if info, err := os.Stat(a.DataDir); err == nil && os.Geteuid() == 0 {
		stat, _ := info.Sys().(*syscall.Stat_t)
		to.Owner = &filetree.Owner{User: int(stat.Uid), Group: int(stat.Gid)}
	}
	mode, _ := filetree.ParseMode(request.GetMode()) // the server has checked it
	if ingress.IsFolder(r) {
		mode = fs.ModeDir
	}
	result, err := to.Receive(r.Body, mode)
	switch {
	case err != nil && a.Awake.Err() != nil:
		return errAborted
	case err != nil:
		return err
	}
	return reply(w, r, result)
}

func (a Actor) copyOut(w http.ResponseWriter, call *v1.InsideCall) error {
	defer a.setDeadlines(w)()
	root, err := os.OpenRoot(a.DataDir)
	if err != nil {
		return errAborted
	}
	defer func() { _ = root.Close() }() // it was only read
	name := cmp.Or(string(call.GetRawPath()), call.GetCopyOut().GetPath())
	source, err := filetree.Open(root, path.Clean(name), ingress.CopyLimit(call.GetMaxCopyBytes()))
	if err != nil {
		return err
	}
	defer source.Close()
	header := w.Header()
	header.Set(subjects.HeaderContentType, source.ContentType())
	header.Set("X-Content-Type-Options", "nosniff")
	header.Set(subjects.HeaderFileMode, filetree.FormatMode(source.Mode))
	if !source.Mode.IsDir() {
		header.Set("Content-Length", strconv.FormatInt(source.Bytes, 10))
	}
	for _, name := range source.Skipped {
		header.Add(subjects.HeaderCopySkipped, url.PathEscape(name))
	}
	if source.Send(w) != nil {
		panic(http.ErrAbortHandler) // so that the caller does not take a part for the whole
	}
	return nil
}
