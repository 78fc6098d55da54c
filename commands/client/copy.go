package client

import (
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"math"
	"net/http"
	"net/url"
	"os"
	"path"
	"path/filepath"
	"strings"

	"google.golang.org/protobuf/proto"

	"github.com/roost/roost/proto/kinds"
	v1 "github.com/roost/roost/proto/roost/v1"
	"github.com/roost/roost/proto/subjects"
	"github.com/roost/roost/proto/sys/filetree"
)

// Copied is what a copy has moved.
type Copied struct {
	*v1.CopyResult
	// Skipped has the first of the things in a folder that were left behind: sockets, pipes and devices.
	Skipped []string
}

// anySize leaves the limit to the server.
var anySize = filetree.Limit{Bytes: math.MaxInt64 / 2, Origin: "more than any disk holds"}

// nameOf is what a copy is called in a folder. As for cp, "dir/." means only what is in dir.
func nameOf(source string) string {
	if name := path.Base(filepath.ToSlash(source)); name != "." && name != ".." && name != "/" {
		return name
	}
	return ""
}

// CopyTo copies a local file or folder to a path in an actor's data directory, as cp -R would, and
// wakes the actor for it. A copy that is refused or breaks off changes nothing. Only ctx bounds it.
func (c *Client) CopyTo(ctx context.Context, tenant, actor, local, remote string) (*Copied, error) {
	source, err := openLocal(local)
	if err != nil {
		return nil, err
	}
	defer source.Close()
	route, err := c.inspectPath(kinds.Actor.Ref(tenant, actor), subjects.Files,
		&v1.CopyRequest{Path: remote, Entry: nameOf(local), Mode: filetree.FormatMode(source.Mode), Size: source.Bytes})
	if err != nil {
		return nil, err
	}
	body, sending := io.Pipe()
	request, err := http.NewRequestWithContext(ctx, http.MethodPut, c.http.live(ctx).base()+route, body)
	if err != nil {
		return nil, err
	}
	request.Header = http.Header{subjects.HeaderContentType: {source.ContentType()}, "Expect": {"100-continue"}}
	sent := make(chan struct{})
	go func() {
		defer close(sent)
		_ = sending.CloseWithError(source.Send(sending))
	}()
	defer func() { _, _ = body.Close(), <-sent }()
	reply, err := c.http.send(request)
	if err != nil {
		return nil, err
	}
	defer func() { _ = reply.Body.Close() }()
	answer, err := io.ReadAll(io.LimitReader(reply.Body, maxReplyBytes))
	if err != nil {
		return nil, err
	}
	copied := &Copied{&v1.CopyResult{}, source.Skipped}
	return copied, proto.Unmarshal(answer, copied.CopyResult)
}

func openLocal(name string) (*filetree.Source, error) {
	name, err := filepath.EvalSymlinks(name)
	if err != nil {
		return nil, err
	}
	dir, base := name, "."
	if info, err := os.Stat(name); err != nil || !info.IsDir() {
		dir, base = filepath.Dir(name), filepath.Base(name)
	}
	root, err := os.OpenRoot(dir)
	if err != nil {
		return nil, err
	}
	defer func() { _ = root.Close() }() // the source has its own
	return filetree.Open(root, base, anySize)
}

// CopyFrom reverses CopyTo. Whatever the actor holds, nothing is written outside the local destination.
func (c *Client) CopyFrom(ctx context.Context, tenant, actor, remote, local string) (*Copied, error) {
	to := filetree.Destination{Dir: local, Path: ".", Name: nameOf(remote), Limit: anySize}
	if info, err := os.Stat(local); err != nil || !info.IsDir() {
		to.Dir, to.Path, to.Name = filepath.Dir(filepath.Clean(local)), filepath.Base(local), ""
		if strings.HasSuffix(filepath.ToSlash(local), "/") {
			to.Path += "/"
		}
	}
	if _, err := os.Stat(to.Dir); errors.Is(err, fs.ErrNotExist) {
		return nil, fmt.Errorf("there is no folder %s to copy into", to.Dir)
	}
	route, err := c.inspectPath(kinds.Actor.Ref(tenant, actor), subjects.Files, &v1.CopyRequest{Path: remote})
	if err != nil {
		return nil, err
	}
	reply, err := c.http.live(ctx).open(ctx, http.MethodGet, route, nil, nil)
	if err != nil {
		return nil, err
	}
	defer func() { _ = reply.Body.Close() }()
	mode, err := filetree.ParseMode(reply.Header.Get(subjects.HeaderFileMode))
	if err != nil || reply.StatusCode != http.StatusOK {
		return nil, fmt.Errorf("the server's answer is no copy: %s", reply.Status)
	}
	if reply.Header.Get(subjects.HeaderContentType) == filetree.FolderType {
		mode |= fs.ModeDir
	}
	copied := &Copied{}
	for _, escaped := range reply.Header.Values(subjects.HeaderCopySkipped) {
		name, _ := url.PathUnescape(escaped) // then it is only counted
		copied.Skipped = append(copied.Skipped, name)
	}
	to.Scratch = to.Dir
	copied.CopyResult, err = to.Receive(reply.Body, mode)
	return copied, err
}
