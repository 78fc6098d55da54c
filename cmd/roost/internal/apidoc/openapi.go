package apidoc

import (
	"bytes"
	"cmp"
	"encoding/json"
	"net/http"
	"regexp"
	"slices"
	"strings"

	"google.golang.org/protobuf/reflect/protoreflect"

	"github.com/roost/roost/proto/codec"
	"github.com/roost/roost/proto/kinds"
	v1 "github.com/roost/roost/proto/roost/v1"
	"github.com/roost/roost/proto/subjects"
)

// These are OpenAPI 3.0's objects, as far as they are needed.
type (
	document struct {
		OpenAPI    string                           `json:"openapi"`
		Info       info                             `json:"info"`
		Servers    []server                         `json:"servers"`
		Security   []requirement                    `json:"security"`
		Tags       []tag                            `json:"tags"`
		Paths      map[string]map[string]*operation `json:"paths"`
		Components components                       `json:"components"`
	}
	info struct {
		Title       string `json:"title"`
		Version     string `json:"version"`
		Description string `json:"description"`
	}
	server struct {
		URL string `json:"url"`
	}
	requirement map[string][]string
	tag         struct {
		Name        string `json:"name"`
		Description string `json:"description,omitempty"`
	}
	components struct {
		SecuritySchemes map[string]securityScheme `json:"securitySchemes"`
		Parameters      map[string]parameter      `json:"parameters"`
		Schemas         schemas                   `json:"schemas"`
	}
	securityScheme struct {
		Type   string `json:"type"`
		Scheme string `json:"scheme"`
	}
	operation struct {
		ID          string          `json:"operationId"`
		Tags        []string        `json:"tags"`
		Summary     string          `json:"summary"`
		Description string          `json:"description,omitempty"`
		Security    []requirement   `json:"security,omitzero"`
		Parameters  []parameter     `json:"parameters,omitempty"`
		RequestBody *body           `json:"requestBody,omitempty"`
		Responses   map[string]body `json:"responses"`
	}
	parameter struct {
		Ref         string  `json:"$ref,omitempty"`
		Name        string  `json:"name,omitempty"`
		In          string  `json:"in,omitempty"`
		Description string  `json:"description,omitempty"`
		Required    bool    `json:"required,omitempty"`
		Schema      *schema `json:"schema,omitempty"`
	}
	// body is a request's or a response's.
	body struct {
		Description string           `json:"description,omitempty"`
		Required    bool             `json:"required,omitempty"`
		Content     map[string]media `json:"content,omitempty"`
	}
	media struct {
		Schema *schema `json:"schema"`
	}
)

const (
	serverTag = "server"
	overview  = "Roost runs many stateful, mostly idle programs for many tenants. Commands and queries are also NATS subjects, " +
		"and also speak binary protobuf. Replies are as described here, and may gain fields. Requests are read more generously: " +
		"snake_case names, enum words in any case, and numbers with or without quotes."
)

var text = &schema{Type: "string"}

// OpenAPI returns the description of the HTTP API, in JSON.
func OpenAPI(endpoints []Endpoint) ([]byte, error) {
	d := &document{
		OpenAPI: "3.0.3", Info: info{"Roost", Version, overview}, Servers: []server{{"/"}}, Security: []requirement{{"token": {}}},
		Paths: map[string]map[string]*operation{},
		Components: components{
			SecuritySchemes: map[string]securityScheme{"token": {"http", "bearer"}},
			Schemas:         schemas{},
			Parameters: map[string]parameter{"commandId": {
				Name: subjects.HeaderCommandID, In: "header", Schema: text,
				Description: "A retry of an accepted command under the same id returns its first outcome.",
			}},
		},
	}
	for _, kind := range kinds.All() {
		d.Tags = append(d.Tags, tag{string(kind), commentOn(kind.ObjectType().Descriptor())})
	}
	d.Tags = append(d.Tags, tag{serverTag, "What belongs to no kind of object."})
	all := allRoutes(endpoints)
	for _, r := range all {
		d.add(r)
	}
	sent := map[protoreflect.FullName]bool{}
	for _, r := range all {
		d.Components.Schemas.allowAbsence(r.request.message, sent)
	}
	var out bytes.Buffer
	encoder := json.NewEncoder(&out)
	encoder.SetEscapeHTML(false)
	encoder.SetIndent("", " ")
	err := encoder.Encode(d)
	return out.Bytes(), err
}

// route is one operation of the HTTP API.
type route struct {
	method, path, id, summary, description string
	// kind is empty for a route that belongs to none.
	kind kinds.Kind
	// query has the parameters that are not in the path. Tenant is one more, if acrossTenants is set.
	query          protoreflect.MessageDescriptor
	acrossTenants  bool
	request, reply content
	// A command takes an id, and its failure may hold the object. An open route needs no token.
	command, open, webSocket bool
}

// content is a message in JSON, or bytes of one of some types, or nothing.
type content struct {
	message protoreflect.MessageDescriptor
	types   []string
}

func allRoutes(endpoints []Endpoint) (all []route) {
	for _, e := range endpoints {
		all = append(all, e.routes()...)
	}
	return append(all, otherRoutes()...)
}

func (e Endpoint) routes() (routes []route) {
	for i, path := range e.paths() {
		r := route{
			method: http.MethodGet, path: path, id: e.Name(), summary: strings.ReplaceAll(e.Name(), "-", " "), reply: content{message: e.Reply},
			description: strings.TrimSpace(commentOn(e.Request) + " Over NATS it is `" + e.Subject("<tenant>") + "`."),
		}
		if e.Command {
			r.method, r.request.message, r.command = http.MethodPost, e.Request, e.OfAKind()
		} else {
			r.query, r.acrossTenants = e.Request, e.Tenanted() && !strings.Contains(path, "{tenant}")
		}
		if e.OfAKind() {
			r.kind = e.Kind
		}
		if i > 0 {
			r.id, r.summary = r.id+"-all", r.summary+", across tenants"
		}
		routes = append(routes, r)
	}
	return routes
}

func (d *document) add(r route) {
	failure := content{message: descriptor(&v1.ErrorReply{})}
	o := &operation{
		ID: camelCase(r.id), Tags: []string{cmp.Or(string(r.kind), serverTag)}, Summary: r.summary, Description: r.description,
		Parameters: d.parametersOf(r), Responses: map[string]body{"200": d.bodyOf("Success.", r.reply)},
	}
	if r.webSocket {
		o.Responses = map[string]body{"101": {Description: "A WebSocket, whose binary messages carry HMP frames."}}
	}
	if r.command {
		failure = r.reply
	}
	o.Responses["default"] = d.bodyOf("A failure, whose code sets the status.", failure)
	if request := d.bodyOf("", r.request); request.Content != nil {
		request.Required, o.RequestBody = r.request.message != nil, &request
	}
	if r.open {
		o.Security = []requirement{}
	}
	if d.Paths[r.path] == nil {
		d.Paths[r.path] = map[string]*operation{}
	}
	d.Paths[r.path][strings.ToLower(r.method)] = o
}

var placeholder = regexp.MustCompile(`\{(\w+)\}`)

func (d *document) parametersOf(r route) (parameters []parameter) {
	var inPath []string
	for _, match := range placeholder.FindAllStringSubmatch(r.path, -1) {
		inPath = append(inPath, match[1])
		parameters = append(parameters, parameter{Name: match[1], In: "path", Required: true, Schema: text})
	}
	if r.command {
		parameters = append(parameters, parameter{Ref: "#/components/parameters/commandId"})
	}
	if r.acrossTenants {
		parameters = append(parameters, parameter{Name: "tenant", In: "query", Schema: text, Description: "Empty means all that the token reaches."})
	}
	if r.query == nil {
		return parameters
	}
	for _, field := range fieldsOf(r.query) {
		if !slices.Contains(inPath, field.JSONName()) {
			parameters = append(parameters, parameter{
				Name: field.JSONName(), In: "query", Description: commentOn(field), Schema: d.Components.Schemas.fieldSchema(field),
			})
		}
	}
	return parameters
}

func (d *document) bodyOf(description string, c content) body {
	made := map[string]media{}
	if c.message != nil {
		made[string(codec.JSON)] = media{d.Components.Schemas.refer(c.message)}
	}
	for _, contentType := range c.types {
		switch {
		case contentType == string(codec.JSON):
			made[contentType] = media{&schema{Type: "object"}}
		case strings.HasPrefix(contentType, "text/"):
			made[contentType] = media{text}
		default:
			made[contentType] = media{&schema{Type: "string", Format: "binary"}}
		}
	}
	if len(made) == 0 {
		made = nil
	}
	return body{Description: description, Content: made}
}

func camelCase(words string) (joined string) {
	for i, word := range strings.Split(words, "-") {
		if i > 0 {
			word = strings.ToUpper(word[:1]) + word[1:]
		}
		joined += word
	}
	return joined
}
