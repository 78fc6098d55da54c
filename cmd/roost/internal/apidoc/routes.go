package apidoc

import (
	"net/http"

	"google.golang.org/protobuf/proto"

	"github.com/roost/roost/proto/codec"
	"github.com/roost/roost/proto/kinds"
	v1 "github.com/roost/roost/proto/roost/v1"
	"github.com/roost/roost/proto/sys/filetree"
)

// Path is where a server has the OpenAPI description.
const Path = "/v1/openapi.json"

// These describe what the messages of a route cannot say. They are Markdown.
const (
	logsDescription = "The reply has the bytes as they were printed. The header `Roost-Log-Dropped` counts those that are no longer kept. " +
		"`Roost-Log-Partial` says that an actor's newest output is on a worker that is out of reach."
	watchDescription = "Each server-sent event is a Change, and its `id` is the position. Without `after` the watch starts now. " +
		"The header `Last-Event-ID` outranks `after`. A filtered watch also sends bare ids, to show its progress. " +
		"A watcher that falls out of the change window gets an `error` event. One that accepts nothing for `--watch-keepalive` is dropped."
	copyOutDescription = "The reply is a file's bytes, or a folder as a tar archive. The header `Roost-File-Mode` has its permissions. " +
		"Sockets, pipes and devices are left behind, and `Roost-Copy-Skipped` names the first 16."
	copyInDescription = "The body is a file's bytes or, with `Content-Type: application/x-tar`, what the folder at `path` is to hold. " +
		"An archive is refused if it holds a socket, a pipe or a device, or a path that leads through a link."
	bundleDescription = "The body is an uncompressed tar archive, and `digest` is `sha256:` and the hex digest of the body. " +
		"An upload needs a `WRITE` token, and may take `--snapshot-timeout`."
	framesDescription = `The WebSocket carries frames of HMP version 1: a type byte, a length as a little-endian uint32, and up to 16 MiB of payload.

| Type | From | Payload |
|---|---|---|
| 3 Output | Worker | Bytes of the terminal or of stdout |
| 4 Input | Client | Bytes |
| 5 Resize | Client | Width and height, each a uint32 |
| 6 Exit | Worker, last | The exit code as an int32. The client then hangs up |
`
	execDescription = framesDescription + `| 7 ErrorOutput | Worker | Bytes of stderr |
| 8 EndInput | Client | Empty |
| 9 Failure | Worker, last | An error reply in JSON, in place of Exit |

An Input frame has up to 1 MiB. Output and ErrorOutput may be empty.`
	attachDescription = framesDescription + "| 1 Hello | Worker, first | `{\"version\":1,\"width\":80,\"height\":24}` |\n" +
		"| 2 StateSync | Worker, second | Empty |\n\nThe worker answers a Resize with a Resize."
)

const get, post, put = http.MethodGet, http.MethodPost, http.MethodPut

var (
	plainText = content{types: []string{"text/plain"}}
	anyJSON   = content{types: []string{string(codec.JSON)}}
	tarStream = content{types: []string{filetree.FolderType}}
)

func holding(message proto.Message) content { return content{message: descriptor(message)} }

// otherRoutes are those that only HTTP has. The registry does not know them, so a new one needs its entry in this file.
func otherRoutes() []route { return append(serverRoutes(), programRoutes()...) }

func serverRoutes() []route {
	return []route{
		{method: get, path: "/healthz", id: "health", summary: "Whether the server runs", reply: plainText, open: true},
		{method: get, path: "/readyz", id: "readiness", summary: "Whether the server takes requests", reply: plainText, open: true},
		{method: get, path: "/metrics", id: "metrics", summary: "Metrics in Prometheus's format, for the admin", reply: plainText},
		{method: get, path: Path, id: "openapi", summary: "This description, as OpenAPI 3.0", reply: anyJSON},
		{
			method: get, path: "/.well-known/jwks.json", id: "identity-keys", summary: "The public keys of actors' identity tokens",
			reply: anyJSON, open: true,
		},
		{
			method: get, path: "/.well-known/openid-configuration", id: "identity-issuer", summary: "Where those keys are, if the issuer is a URL",
			reply: anyJSON, open: true,
		},
		{
			method: get, path: "/v1/status", id: "status", summary: "The state of the servers and the workers, for the admin",
			reply: holding(&v1.Status{}),
		},
		{
			method: post, path: "/v1/admin/backup", id: "backup",
			summary: "Save the actors, and take a backup of the log, the snapshot store and the keys",
			query:   descriptor(&v1.BackupRequest{}), reply: tarStream,
		},
		{
			method: post, path: "/v1/admin/verify", id: "verify", summary: "Check the log's hash chain, and the views against a replay",
			reply: holding(&v1.VerifyReport{}),
		},
		{
			method: get, path: "/v1/watch", id: "watch", summary: "Follow changes", description: watchDescription,
			query: descriptor(&v1.ChangesRequest{}), acrossTenants: true, reply: content{types: []string{"text/event-stream"}},
		},
	}
}

func programRoutes() []route {
	const actor = "/v1/tenants/{tenant}/actors/{name}"
	files := content{types: []string{filetree.FileType, filetree.FolderType}}
	routes := []route{
		{
			method: get, path: actor + "/exec", id: "actor-exec-streamed", kind: kinds.Actor,
			summary: "Run a command in an actor, with streams", description: execDescription,
			query: descriptor(&v1.ExecRequest{}), webSocket: true,
		},
		{
			method: post, path: actor + "/exec", id: "actor-exec", kind: kinds.Actor,
			summary: "Run a command in an actor, with the body for its input",
			query:   descriptor(&v1.ExecRequest{}), request: content{types: []string{filetree.FileType}}, reply: holding(&v1.ExecResult{}),
		},
		{
			method: get, path: actor + "/files", id: "actor-copy-out", kind: kinds.Actor,
			summary: "Copy a file or a folder out of an actor", description: copyOutDescription,
			query: descriptor(&v1.CopyRequest{}), reply: files,
		},
		{
			method: put, path: actor + "/files", id: "actor-copy-in", kind: kinds.Actor,
			summary: "Copy a file or a folder into an actor", description: copyInDescription,
			query: descriptor(&v1.CopyRequest{}), request: files, reply: holding(&v1.CopyResult{}),
		},
		{
			method: put, path: "/v1/tenants/{tenant}/bundles/{digest}", id: "bundle-upload", kind: kinds.Template,
			summary: "Store a folder of code, under the digest of its tar archive", description: bundleDescription,
			request: tarStream, reply: holding(&v1.SnapshotReply{}),
		},
	}
	for _, kind := range []kinds.Kind{kinds.Actor, kinds.Executable} {
		object := "/v1/tenants/{tenant}/" + kind.Plural() + "/{name}"
		routes = append(routes, route{
			method: get, path: object + "/logs", id: string(kind) + "-logs", kind: kind,
			summary: "What its program has printed", description: logsDescription,
			query: descriptor(&v1.LogsRequest{}), reply: plainText,
		}, route{
			method: get, path: object + "/attach", id: string(kind) + "-attach", kind: kind,
			summary: "Use its program's terminal", description: attachDescription,
			query: descriptor(&v1.AttachRequest{}), webSocket: true,
		})
	}
	return routes
}
