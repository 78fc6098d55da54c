package events

import (
	"fmt"

	"google.golang.org/protobuf/proto"

	"github.com/roost/roost/proto/kinds"
	v1 "github.com/roost/roost/proto/roost/v1"
)

// step names the way from one version of an event to the next.
type step struct {
	event kinds.EventType
	from  uint32
}

// upcaster rewrites a payload as the next version. It must be pure.
type upcaster func(payload []byte) ([]byte, error)

// upcasters has a step for each older version of each event. The log is never
// rewritten, so a step stays for good.
var upcasters = map[step]upcaster{}

// Decode returns an event's payload at the version that this build writes, both
// as a message and in wire form. What it does not know gives ErrTooNew.
func Decode(event *v1.Event) (payload proto.Message, wire []byte, err error) {
	return decode(event, kinds.Events(), upcasters)
}

func decode(event *v1.Event, schemas map[kinds.EventType]kinds.EventSchema, steps map[step]upcaster) (proto.Message, []byte, error) {
	eventType := kinds.EventType(event.GetType())
	schema, known := schemas[eventType]
	if !known {
		return nil, nil, fmt.Errorf("unknown event %q: %w", eventType, ErrTooNew)
	}
	if event.GetSchemaVersion() > schema.Version {
		return nil, nil, fmt.Errorf("event %s has version %d, and this build knows up to %d: %w",
			eventType, event.GetSchemaVersion(), schema.Version, ErrTooNew)
	}
	wire := event.GetPayload()
	for version := event.GetSchemaVersion(); version < schema.Version; version++ {
		upcast, known := steps[step{eventType, version}]
		if !known {
			return nil, nil, fmt.Errorf("event %s has version %d, for which this build has no upcaster: %w", eventType, version, ErrDamaged)
		}
		var err error
		if wire, err = upcast(wire); err != nil {
			return nil, nil, fmt.Errorf("%w: upcast event %s from version %d: %w", ErrDamaged, eventType, version, err)
		}
	}
	payload := schema.Message.New().Interface()
	if err := unmarshalKnown(wire, payload); err != nil {
		return nil, nil, fmt.Errorf("event %s: %w", eventType, err)
	}
	return payload, wire, nil
}
