// Package kinds names the kinds of object and ties each to its messages.
package kinds

import (
	"maps"
	"slices"
	"strings"

	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/reflect/protoreflect"
	"google.golang.org/protobuf/reflect/protoregistry"

	"github.com/roost/roost/proto/apierr"
	v1 "github.com/roost/roost/proto/roost/v1"
)

// Kind is a kind's word in subjects, such as "actor".
type Kind string

// The kinds of object.
const (
	Tenant    Kind = "tenant"
	Operation Kind = "operation"
	Worker    Kind = "worker"
	Template  Kind = "template"
	Actor     Kind = "actor"
	Snapshot  Kind = "snapshot"
	Tag       Kind = "tag"
	Secret    Kind = "secret"
	Token     Kind = "token"

	Executable Kind = "executable"
	ReplicaSet Kind = "replicaset"

	Pool Kind = "pool"
	Item Kind = "item"

	Application Kind = "application"
)

// declared has each kind after those that its objects refer to or make.
var declared = []schema{
	describe(&v1.Tenant{}, global),
	describe(&v1.Operation{}, global),
	describe(&v1.Worker{}, global),
	describe(&v1.Token{}, global),
	describe(&v1.Snapshot{}, tenanted),
	describe(&v1.Secret{}, tenanted|dotted),
	describe(&v1.Template{}, tenanted|dotted),
	describe(&v1.Tag{}, tenanted|dotted),
	describe(&v1.Actor{}, tenanted),
	describe(&v1.Executable{}, tenanted|dotted),
	describe(&v1.ReplicaSet{}, tenanted),
	describe(&v1.Pool{}, tenanted|dotted),
	describe(&v1.Item{}, tenanted|subdomain),
	describe(&v1.Application{}, tenanted|dotted),
}

var schemas = func() map[Kind]schema {
	byKind := map[Kind]schema{}
	for rank, s := range declared {
		s.rank = rank
		byKind[s.kind] = s
	}
	return byKind
}()

// Object is an object of any kind.
type Object interface {
	proto.Message
	GetMetadata() *v1.Metadata
}

// naming says how objects of a kind are named.
type naming int

const (
	// An object of a global kind belongs to no tenant, and one of a tenanted kind to one.
	global naming = 1 << iota
	tenanted
	// A name is one DNS label. With dotted it may be several, and with subdomain a label may also be longer than 63 characters.
	dotted
	subdomain
)

type schema struct {
	kind                   Kind
	rank                   int
	naming                 naming
	object, reply, list    protoreflect.MessageType
	create, update, remove protoreflect.MessageType
	status, state, message protoreflect.FieldDescriptor
}

// describe finds a kind's other messages by their names: Actor has ActorReply,
// ActorList and, if users make them, CreateActorRequest.
func describe(object Object, naming naming) schema {
	descriptor := object.ProtoReflect().Descriptor()
	sibling := func(name protoreflect.Name) protoreflect.MessageType {
		found, _ := protoregistry.GlobalTypes.FindMessageByName(descriptor.FullName().Parent().Append(name))
		return found
	}
	s := schema{
		kind:   Of(object),
		naming: naming,
		object: object.ProtoReflect().Type(),
		reply:  sibling(descriptor.Name() + "Reply"),
		list:   sibling(descriptor.Name() + "List"),
		create: sibling("Create" + descriptor.Name() + "Request"),
		update: sibling("Update" + descriptor.Name() + "Request"),
		remove: sibling("Delete" + descriptor.Name() + "Request"),
		status: descriptor.Fields().ByName("status"),
	}
	if s.status != nil {
		s.state = s.status.Message().Fields().ByName("state")
		s.message = s.status.Message().Fields().ByName("message")
	}
	return s
}

// All returns every kind, sorted.
func All() []Kind {
	return slices.Sorted(maps.Keys(schemas))
}

// Contents returns the kinds that a tenant holds, in the order in which to delete them: what uses another comes first.
func Contents() (contents []Kind) {
	for _, s := range slices.Backward(declared) {
		if !s.kind.Global() {
			contents = append(contents, s.kind)
		}
	}
	return contents
}

// Rank is the order in which to create objects: a kind ranks after those that it refers to.
func (k Kind) Rank() int { return schemas[k].rank }

// Parse returns the kind that word names, or INVALID_ARGUMENT.
func Parse(word string) (Kind, error) {
	if _, ok := schemas[Kind(word)]; ok {
		return Kind(word), nil
	}
	var words []string
	for _, kind := range All() {
		words = append(words, string(kind))
	}
	return "", apierr.New(v1.Error_INVALID_ARGUMENT, "unknown kind %s; %s", apierr.Quote(word), apierr.Suggest(word, words))
}

// Of returns the kind of an object, which may be a nil pointer.
func Of(object Object) Kind {
	return Kind(strings.ToLower(string(object.ProtoReflect().Descriptor().Name())))
}

// Global reports whether objects of the kind belong to no tenant.
func (k Kind) Global() bool { return schemas[k].naming&global != 0 }

// Plural is the kind's word in HTTP paths.
func (k Kind) Plural() string { return string(k) + "s" }

// New returns an empty object of the kind.
func (k Kind) New() Object {
	object, _ := schemas[k].object.New().Interface().(Object)
	return object
}

// ObjectType is the message of one object.
func (k Kind) ObjectType() protoreflect.MessageType { return schemas[k].object }

// ReplyType is the message that answers the kind's commands.
func (k Kind) ReplyType() protoreflect.MessageType { return schemas[k].reply }

// ListType is the message that holds a page of objects.
func (k Kind) ListType() protoreflect.MessageType { return schemas[k].list }

// CreateType is the body of the kind's create, or nil if only the server makes them.
func (k Kind) CreateType() protoreflect.MessageType { return schemas[k].create }

// UpdateType is the body of the kind's update, or nil if its objects cannot be changed.
func (k Kind) UpdateType() protoreflect.MessageType { return schemas[k].update }

// DeleteRequest returns the body of the kind's delete, or nil if it has none. Force counts only if that has such a field.
func (k Kind) DeleteRequest(name string, force bool) proto.Message {
	if schemas[k].remove == nil {
		return nil
	}
	request := schemas[k].remove.New()
	fields := request.Descriptor().Fields()
	request.Set(fields.ByName("name"), protoreflect.ValueOfString(name))
	if field := fields.ByName("force"); field != nil {
		request.Set(field, protoreflect.ValueOfBool(force))
	}
	return request.Interface()
}

// States returns the words of the kind's life cycle, if it has one.
func (k Kind) States() []string {
	field := schemas[k].state
	if field == nil {
		return nil
	}
	var words []string
	for values, i := field.Enum().Values(), 1; i < values.Len(); i++ {
		words = append(words, string(values.Get(i).Name()))
	}
	return words
}

// Status returns status.state and status.message of an object of the kind. Both
// are empty if the kind has no life cycle.
func (k Kind) Status(object Object) (state, message string) {
	s := schemas[k]
	if s.state == nil {
		return "", ""
	}
	status := object.ProtoReflect().Get(s.status).Message()
	if value := s.state.Enum().Values().ByNumber(status.Get(s.state).Enum()); value != nil {
		state = string(value.Name())
	}
	return state, status.Get(s.message).String()
}

// StatusOf returns the whole status of an object of the kind, or nil if the kind has none.
func (k Kind) StatusOf(object Object) proto.Message {
	if field := schemas[k].status; field != nil {
		return object.ProtoReflect().Get(field).Message().Interface()
	}
	return nil
}

// Components returns the kinds that an application can have as components, sorted.
func Components() []Kind { return []Kind{Actor, Application, Executable, Pool, ReplicaSet} }
