package inside

import (
	"cmp"
	"context"
	"io/fs"
	"mime"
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
)

// CopyLimit is the server's own.
func CopyLimit(bytes int64) filetree.Limit {
	return filetree.Limit{Bytes: bytes, Origin: "the server's --max-copy-bytes"}
}

// IsFolder reports whether a request's body is one.
func IsFolder(r *http.Request) bool {
	given, _, _ := mime.ParseMediaType(r.Header.Get(subjects.HeaderContentType)) // then it is a file
	return given == filetree.FolderType
}

// bound keeps a slow caller from outlasting the time for a copy, or the actor's time awake, until done is called.
func (a Actor) bound(w http.ResponseWriter) (done func()) {
	controller, cut := http.NewResponseController(w), make(chan struct{})
	set := func(read, write time.Time) {
		_, _ = controller.SetReadDeadline(read), controller.SetWriteDeadline(write)
	} // a closed connection says so itself
	set(time.Now().Add(a.CopyTimeout), time.Now().Add(a.CopyTimeout))
	spared := context.AfterFunc(a.Awake, func() {
		defer close(cut)
		set(time.Now(), time.Now().Add(cutPatience))
	})
	return func() {
		if spared() {
			set(time.Time{}, time.Time{})
		} else {
			<-cut
		}
	}
}

func (a Actor) copyIn(w http.ResponseWriter, r *http.Request, call *v1.InsideCall) error {
	defer a.bound(w)()
	request := call.GetCopyIn()
	to := filetree.Destination{
		Dir: a.DataDir, Path: cmp.Or(string(call.GetRawPath()), request.GetPath()), Name: cmp.Or(string(call.GetRawEntry()), request.GetEntry()),
		Scratch: a.Scratch, Placing: a.Moving, Limit: CopyLimit(call.GetMaxCopyBytes()),
	}
	if limit := a.Run.DiskLimit(); limit > 0 {
		// Past it the program would be killed.
		if room := max(0, limit-disk.Usage(a.DataDir)); room < to.Limit.Bytes {
			to.Limit = filetree.Limit{Bytes: room, Origin: "what is left of the actor's disk limit"}
		}
	}
	if err := to.Limit.Check(request.GetSize()); err != nil {
		return err
	}
	// A sandbox's program may run as another user, who then has its data directory.
	if info, err := os.Stat(a.DataDir); err == nil && os.Geteuid() == 0 {
		stat, _ := info.Sys().(*syscall.Stat_t)
		to.Owner = &filetree.Owner{User: int(stat.Uid), Group: int(stat.Gid)}
	}
	mode, _ := filetree.ParseMode(request.GetMode()) // the server has checked it
	if IsFolder(r) {
		mode = fs.ModeDir
	}
	result, err := to.Receive(r.Body, mode)
	switch {
	case err != nil && a.Awake.Err() != nil:
		return errCut
	case err != nil:
		return err
	}
	return reply(w, r, result)
}

func (a Actor) copyOut(w http.ResponseWriter, call *v1.InsideCall) error {
	defer a.bound(w)()
	root, err := os.OpenRoot(a.DataDir)
	if err != nil {
		return errCut
	}
	defer func() { _ = root.Close() }() // it was only read
	name := cmp.Or(string(call.GetRawPath()), call.GetCopyOut().GetPath())
	source, err := filetree.Open(root, path.Clean(name), CopyLimit(call.GetMaxCopyBytes()))
	if err != nil {
		return err
	}
	defer source.Close()
	header := w.Header()
	header.Set(subjects.HeaderContentType, source.ContentType())
	header.Set("X-Content-Type-Options", "nosniff")
	if header.Set(subjects.HeaderFileMode, filetree.FormatMode(source.Mode)); !source.Mode.IsDir() {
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
