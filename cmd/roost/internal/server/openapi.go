package server

import (
	"net/http"
	"sync"

	"github.com/roost/roost/cmd/roost/internal/apidoc"
	"github.com/roost/roost/commands/api/respond"
	"github.com/roost/roost/commands/registry"
	"github.com/roost/roost/proto/codec"
)

// Endpoints are the commands and queries of this build, whatever a server's settings.
func Endpoints() []apidoc.Endpoint { return apidoc.Endpoints(registry.New(registry.Policies{})) }

var openAPI = sync.OnceValues(func() ([]byte, error) { return apidoc.OpenAPI(Endpoints()) })

func serveOpenAPI(w http.ResponseWriter, _ *http.Request) {
	document, err := openAPI()
	if err != nil {
		respond.Failure(codec.JSON, err).ToHTTP(w)
		return
	}
	w.Header().Set("Content-Type", string(codec.JSON))
	_, _ = w.Write(document) // the caller has gone
}
