package apidoc

import (
	"net/http"

	"github.com/roost/roost/proto/codec"
	"github.com/roost/roost/proto/kinds"
	v1 "github.com/roost/roost/proto/roost/v1"
	"github.com/roost/roost/proto/sys/filetree"
)

// Path is where a server has the OpenAPI description.
const Path = "/v1/openapi.json"

// otherRoutes are those that only HTTP has. The registry does not know them, so a new one needs its line here.
func otherRoutes() []route {
	const (
		get, post, put = http.MethodGet, http.MethodPost, http.MethodPut
		actor          = "/v1/tenants/{tenant}/actors/{name}"
	)
	plain, anyJSON := content{types: []string{"text/plain"}}, content{types: []string{string(codec.JSON)}}
	files := content{types: []string{filetree.FileType, filetree.FolderType}}
	routes := []route{
		{method: get, path: "/healthz", id: "health", summary: "Whether the server runs", reply: plain, open: true},
		{method: get, path: "/readyz", id: "readiness", summary: "Whether the server takes requests", reply: plain, open: true},
		{method: get, path: "/metrics", id: "metrics", summary: "Metrics in Prometheus's format, for the admin", reply: plain},
		{method: get, path: Path, id: "openapi", summary: "This description", reply: anyJSON},
		{method: get, path: "/.well-known/jwks.json", id: "identity-keys", summary: "The public keys of actors' identity tokens", reply: anyJSON, open: true},
		{method: get, path: "/.well-known/openid-configuration", id: "identity-issuer", summary: "Where those keys are, if the issuer is a URL", reply: anyJSON, open: true},
		{method: get, path: "/v1/status", id: "status", summary: "How the servers and the workers stand, for the admin", reply: content{message: descriptor(&v1.Status{})}},
		{
			method: post, path: "/v1/admin/backup", id: "backup", summary: "Save the actors, and take a backup of the log, the snapshot store and the keys",
			query: descriptor(&v1.BackupRequest{}), reply: content{types: []string{filetree.FolderType}},
		},
		{method: post, path: "/v1/admin/verify", id: "verify", summary: "Check the log's hash chain, and the views against a replay", reply: content{message: descriptor(&v1.VerifyReport{})}},
		{
			method: get, path: "/v1/watch", id: "watch", summary: "Follow changes", query: descriptor(&v1.ChangesRequest{}), acrossTenants: true, reply: content{types: []string{"text/event-stream"}},
			description: "Server-sent events, each a Change with its position for an id. The header Last-Event-ID outranks `after`.",
		},
		{method: get, path: actor + "/exec", id: "actor-exec-streamed", summary: "Run a command in an actor, with streams", kind: kinds.Actor, query: descriptor(&v1.ExecRequest{}), webSocket: true},
		{
			method: post, path: actor + "/exec", id: "actor-exec", summary: "Run a command in an actor, with the body for its input", kind: kinds.Actor, query: descriptor(&v1.ExecRequest{}),
			request: content{types: []string{filetree.FileType}}, reply: content{message: descriptor(&v1.ExecResult{})},
		},
		{method: get, path: actor + "/files", id: "actor-copy-out", summary: "Copy a file or a folder out of an actor", kind: kinds.Actor, query: descriptor(&v1.CopyRequest{}), reply: files},
		{
			method: put, path: actor + "/files", id: "actor-copy-in", summary: "Copy a file or a folder into an actor", kind: kinds.Actor, query: descriptor(&v1.CopyRequest{}),
			request: files, reply: content{message: descriptor(&v1.CopyResult{})},
		},
		{
			method: put, path: "/v1/tenants/{tenant}/bundles/{digest}", id: "bundle-upload", summary: "Store a folder of code, under the digest of its tar archive", kind: kinds.Template,
			request: content{types: []string{filetree.FolderType}}, reply: content{message: descriptor(&v1.SnapshotReply{})},
		},
	}
	for _, kind := range []kinds.Kind{kinds.Actor, kinds.Executable} {
		object := "/v1/tenants/{tenant}/" + kind.Plural() + "/{name}"
		routes = append(routes,
			route{method: get, path: object + "/logs", id: string(kind) + "-logs", summary: "What its program has printed", kind: kind, query: descriptor(&v1.LogsRequest{}), reply: plain},
			route{method: get, path: object + "/attach", id: string(kind) + "-attach", summary: "Use its program's terminal", kind: kind, query: descriptor(&v1.AttachRequest{}), webSocket: true})
	}
	return routes
}
