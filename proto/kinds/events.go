package kinds

import (
	"sync"

	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/reflect/protoreflect"
	"google.golang.org/protobuf/reflect/protoregistry"

	v1 "github.com/roost/roost/proto/roost/v1"
)

// Package is the protobuf package of the API's messages.
const Package protoreflect.FullName = "roost.v1"

// EventType is the message name of an event's payload, such as "ActorStarted".
type EventType string

// EventSchema is the version of an event that this build writes.
type EventSchema struct {
	Message protoreflect.MessageType
	Version uint32
}

// TypeOf returns the type of a payload.
func TypeOf(payload proto.Message) EventType {
	return EventType(payload.ProtoReflect().Descriptor().Name())
}

// Events returns every message that has a schema_version. Callers must not change the map.
func Events() map[EventType]EventSchema { return events() }

var events = sync.OnceValue(func() map[EventType]EventSchema {
	found := map[EventType]EventSchema{}
	protoregistry.GlobalTypes.RangeMessages(func(message protoreflect.MessageType) bool {
		if descriptor := message.Descriptor(); descriptor.FullName().Parent() == Package {
			if version, _ := proto.GetExtension(descriptor.Options(), v1.E_SchemaVersion).(uint32); version > 0 {
				found[EventType(descriptor.Name())] = EventSchema{Message: message, Version: version}
			}
		}
		return true
	})
	return found
})
