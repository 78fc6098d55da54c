// Package apidoc describes the API from the registry and the proto files: as a list of endpoints, as OpenAPI,
// and as the manual's reference pages. It also writes the reference of the CLI, from its tree of commands.
package apidoc

import (
	"cmp"
	"slices"

	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/reflect/protoreflect"

	"github.com/roost/roost/commands"
	"github.com/roost/roost/commands/api/command"
	"github.com/roost/roost/proto/kinds"
	v1 "github.com/roost/roost/proto/roost/v1"
	"github.com/roost/roost/proto/subjects"
)

// Version is the API's.
const Version = "1.0.0"

// Endpoint is a command or a query, which callers reach over NATS and over HTTP.
type Endpoint struct {
	Command bool
	// Kind is empty for the query of changes, and is no kind of object for a dry run.
	Kind           kinds.Kind
	Verb           subjects.Verb
	Request, Reply protoreflect.MessageDescriptor
}

func descriptor(message proto.Message) protoreflect.MessageDescriptor {
	return message.ProtoReflect().Descriptor()
}

// Endpoints returns all that callers may use, by kind.
func Endpoints(registry commands.Registry) []Endpoint {
	changes := descriptor(&v1.ChangeList{})
	var all []Endpoint
	for _, registered := range registry {
		kind := registered.Fold.Kind
		for _, verb := range registered.Verbs {
			if !verb.Internal {
				all = append(all, Endpoint{true, kind, verb.Name, descriptor(verb.NewRequest()), kind.ReplyType().Descriptor()})
			}
		}
		all = append(all,
			Endpoint{false, kind, subjects.Get, descriptor(&v1.GetRequest{}), kind.ObjectType().Descriptor()},
			Endpoint{false, kind, subjects.List, descriptor(&v1.ListRequest{}), kind.ListType().Descriptor()},
			Endpoint{false, kind, subjects.History, descriptor(&v1.HistoryRequest{}), changes})
	}
	all = append(all,
		Endpoint{false, kinds.Application, subjects.Components, descriptor(&v1.ComponentsRequest{}), descriptor(&v1.ComponentList{})})
	slices.SortStableFunc(all, func(a, b Endpoint) int { return cmp.Compare(a.Kind, b.Kind) })
	return append(all,
		Endpoint{false, "", subjects.Changes, descriptor(&v1.ChangesRequest{}), changes},
		Endpoint{true, subjects.Commands, subjects.Rehearse, descriptor(&v1.RehearsalRequest{}), descriptor(&v1.RehearsalReply{})})
}

// OfAKind reports whether the endpoint is about objects of one kind.
func (e Endpoint) OfAKind() bool { return e.Kind.ObjectType() != nil }

// Tenanted reports whether its subject names a tenant.
func (e Endpoint) Tenanted() bool { return e.Kind == "" || e.OfAKind() && !e.Kind.Global() }

// Name is like "actor-create".
func (e Endpoint) Name() string {
	if e.Kind == "" {
		return string(e.Verb)
	}
	return string(e.Kind) + "-" + string(e.Verb)
}

// Subject takes a tenant's name, or what stands for one.
func (e Endpoint) Subject(tenant string) string {
	if !e.Tenanted() {
		tenant = ""
	}
	if e.Command {
		return subjects.Command(tenant, e.Kind, e.Verb)
	}
	return subjects.Query(tenant, e.Kind, e.Verb)
}

// paths are its routes. A list that a tenant owns also has one across tenants.
func (e Endpoint) paths() []string {
	const tenant = "{tenant}"
	collection := "/v1/" + e.Kind.Plural()
	switch {
	case e.Command && e.Tenanted():
		return []string{command.HTTPRoot + tenant + "/" + string(e.Kind) + "/" + string(e.Verb)}
	case e.Command:
		return []string{command.HTTPRoot + subjects.NoTenant + "/" + string(e.Kind) + "/" + string(e.Verb)}
	case e.Kind == "":
		return []string{"/v1/" + string(e.Verb)}
	case e.Verb == subjects.List && e.Tenanted():
		return []string{"/v1/tenants/" + tenant + "/" + e.Kind.Plural(), collection}
	case e.Verb == subjects.List:
		return []string{collection}
	case e.Tenanted():
		collection = "/v1/tenants/" + tenant + "/" + e.Kind.Plural()
	}
	if e.Verb == subjects.Get {
		return []string{collection + "/{name}"}
	}
	return []string{collection + "/{name}/" + string(e.Verb)}
}
