package ingress

import (
	"mime"
	"net/http"

	"github.com/roost/roost/proto/apierr"
	v1 "github.com/roost/roost/proto/roost/v1"
	"github.com/roost/roost/proto/subjects"
	"github.com/roost/roost/proto/sys/filetree"
)

// MaxBufferedBytes bounds each stream of a command that is run by one request and one reply.
const MaxBufferedBytes = 1 << 20

// ErrTooMuchInput refuses a body past MaxWholeBytes.
var ErrTooMuchInput = apierr.New(v1.Error_INVALID_ARGUMENT, "the input is over the limit of %d bytes; stream it over a WebSocket", MaxBufferedBytes)

// CopyLimit is the limit that the server's flag sets on one copy.
func CopyLimit(bytes int64) filetree.Limit {
	return filetree.Limit{Bytes: bytes, Origin: "the server's --max-copy-bytes"}
}

// IsFolder reports whether a request's body is an archive of a folder, and not a single file.
func IsFolder(r *http.Request) bool {
	given, _, _ := mime.ParseMediaType(r.Header.Get(subjects.HeaderContentType)) // without a valid type it is a file
	return given == filetree.FolderType
}
