package protocol

import (
	"net/http"
	"net/url"
	"strings"

	"github.com/roost/roost/proto/apierr"
)

// Root starts the paths of a worker's requests, which go on with the worker's name.
const Root = "/v1/link/"

// Route is an HTTP method, a space, and the part of a path that follows the worker's name.
type Route string

// The routes of the session and of the Service. Bodies are protobuf, but for snapshots' archives.
const (
	RouteJoin             Route = "GET "
	RouteReportActor      Route = "POST /actors/{tenant}/report"
	RouteReportExecutable Route = "POST /executables/{tenant}/report"
	RouteLaunchSpec       Route = "GET /actors/{tenant}/{name}/{uid}"
	RouteExecutable       Route = "GET /executables/{tenant}/{name}"
	RouteSecrets          Route = "GET /executables/{tenant}/{name}/{uid}"
	RouteGone             Route = "POST /gone"
	RouteKeepLogs         Route = "PUT /actors/{tenant}/{name}/{uid}/logs"
	RouteUpload           Route = "PUT /actors/{tenant}/{name}/{uid}/{attempt}/{scope}"
	RouteDownload         Route = "GET /snapshots/{tenant}/{name}"
	// RouteSelf takes any method: that of the program's request.
	RouteSelf Route = " /self/{tenant}/{name}/{uid}"
)

// Method is empty for a route that takes any.
func (r Route) Method() string {
	method, _, _ := strings.Cut(string(r), " ")
	return method
}

// Pattern is the route for an http.ServeMux. The wildcard {worker} is the worker's name.
func (r Route) Pattern() string {
	method, path, _ := strings.Cut(string(r), " ")
	return strings.TrimSpace(method + " " + Root + "{worker}" + path)
}

// Path is what follows the worker's name, with the values in the places of the wildcards, in order.
func (r Route) Path(values ...string) string {
	_, path, _ := strings.Cut(string(r), " ")
	segments := strings.Split(path, "/")
	for i, segment := range segments {
		if strings.HasPrefix(segment, "{") {
			segments[i], values = values[0], values[1:]
		}
	}
	return strings.Join(segments, "/")
}

// On RouteSelf, the program's own URI and credentials travel in headers. In the URL, a path that the
// program chose could lead the worker's token to another route.
const (
	headerSelfURI           = "Roost-Self-Uri"
	headerSelfAuthorization = "Roost-Self-Authorization"
)

// WrapSelfRequest prepares the header of a request on RouteSelf, which is a copy of that of the program's request.
func WrapSelfRequest(header http.Header, program *http.Request, workerToken string) {
	header[headerSelfAuthorization] = header["Authorization"]
	header.Set(headerSelfURI, program.URL.RequestURI())
	header.Set("Authorization", "Bearer "+workerToken)
}

// UnwrapSelfRequest returns a request on RouteSelf as the program has sent it.
func UnwrapSelfRequest(r *http.Request) (*http.Request, error) {
	uri, err := url.ParseRequestURI(r.Header.Get(headerSelfURI))
	if err != nil {
		return nil, apierr.Invalid(headerSelfURI, "is not a path")
	}
	sent := r.Clone(r.Context())
	sent.URL = uri
	sent.Header.Del("Authorization")
	for _, value := range r.Header.Values(headerSelfAuthorization) {
		sent.Header.Add("Authorization", value)
	}
	return sent, nil
}
