package codec

import (
	"fmt"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"
	"google.golang.org/protobuf/encoding/protojson"
	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/reflect/protoreflect"

	"github.com/roost/roost/proto/kinds"
	v1 "github.com/roost/roost/proto/roost/v1"
)

const changeName protoreflect.FullName = "roost.v1.Change"

// changeTypes remembers the fields of a Change that say what its bytes hold.
type changeTypes struct {
	event, kind []byte
}

// write reports whether it wrote the field, which it does for event and object.
func (c *changeTypes) write(w *jsonWriter, f *fieldPlan, r record) bool {
	var held protoreflect.MessageType
	switch f.name {
	case "type":
		c.event = r.bytes
		return false
	case "kind":
		c.kind = r.bytes
		return false
	case "event":
		held = kinds.Events()[kinds.EventType(c.event)].Message
	case "object":
		held = kinds.Kind(c.kind).ObjectType()
	default:
		return false
	}
	if held == nil {
		w.fail(fmt.Errorf("this build does not know event %q of kind %q", c.event, c.kind))
		return true
	}
	w.message(planOf(held.Descriptor()), r.bytes)
	return true
}

// UnmarshalReply reads JSON that a server wrote. It passes over what this build
// does not know, so that a client outlives an upgrade of its server.
func UnmarshalReply(body []byte, message proto.Message) error {
	return protojson.UnmarshalOptions{DiscardUnknown: true}.Unmarshal(body, message)
}

// UnmarshalChange reads a change from the stream or from a watch. Event and
// Object stay empty if this build does not know their types.
func UnmarshalChange(body []byte) (*v1.Change, error) {
	var fields map[string]jsontext.Value
	if err := json.Unmarshal(body, &fields); err != nil {
		return nil, fmt.Errorf("read a change: %w", err)
	}
	event, object := fields["event"], fields["object"]
	delete(fields, "event")
	delete(fields, "object")
	envelope, err := json.Marshal(fields)
	change := &v1.Change{}
	if err == nil {
		err = UnmarshalReply(envelope, change)
	}
	if err == nil {
		change.Event, err = toWire(event, kinds.Events()[kinds.EventType(change.GetType())].Message)
	}
	if err == nil {
		change.Object, err = toWire(object, kinds.Kind(change.GetKind()).ObjectType())
	}
	if err != nil {
		return nil, fmt.Errorf("read a change: %w", err)
	}
	return change, nil
}

func toWire(body []byte, held protoreflect.MessageType) ([]byte, error) {
	if held == nil || body == nil {
		return nil, nil
	}
	message := held.New().Interface()
	if err := UnmarshalReply(body, message); err != nil {
		return nil, err
	}
	return Marshal(message)
}
