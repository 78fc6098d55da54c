package events

import (
	"errors"
	"strings"
	"testing"

	"google.golang.org/protobuf/encoding/protowire"
	"google.golang.org/protobuf/proto"

	"github.com/roost/roost/proto/kinds"
	v1 "github.com/roost/roost/proto/roost/v1"
)

func TestOldEventsGoThroughEachStep(t *testing.T) {
	schemas := map[kinds.EventType]kinds.EventSchema{"TenantFailed": {Message: kinds.Events()["TenantFailed"].Message, Version: 3}}
	suffix := func(text string) upcaster {
		return func(wire []byte) ([]byte, error) {
			var event v1.TenantFailed
			if err := proto.Unmarshal(wire, &event); err != nil {
				return nil, err
			}
			return proto.Marshal(&v1.TenantFailed{Message: event.GetMessage() + text})
		}
	}
	steps := map[step]upcaster{{"TenantFailed", 1}: suffix(" 2"), {"TenantFailed", 2}: suffix(" 3")}
	for version, want := range map[uint32]string{1: " 2 3", 2: " 3", 3: ""} {
		payload, _, err := decode(&v1.Event{Type: "TenantFailed", SchemaVersion: version}, schemas, steps)
		if err != nil || !proto.Equal(payload, &v1.TenantFailed{Message: want}) {
			t.Errorf("version %d gave %v, %v", version, payload, err)
		}
	}
	if _, _, err := decode(&v1.Event{Type: "TenantFailed", SchemaVersion: 1}, schemas, nil); !errors.Is(err, ErrDamaged) {
		t.Errorf("an old event without its upcaster gave %v", err)
	}
	if _, _, err := decode(&v1.Event{Type: "TenantFailed", SchemaVersion: 1, Payload: []byte{0xff}}, schemas, steps); !errors.Is(err, ErrDamaged) {
		t.Errorf("an old event that its upcaster cannot read gave %v", err)
	}
}

func TestEveryOlderVersionHasItsUpcaster(t *testing.T) {
	for name, schema := range kinds.Events() {
		for version := uint32(1); version <= schema.Version; version++ {
			if _, _, err := Decode(&v1.Event{Type: string(name), SchemaVersion: version}); err != nil {
				t.Error(err)
			}
		}
	}
}

func TestNewerEventsAreRefused(t *testing.T) {
	for want, event := range map[string]*v1.Event{
		`unknown event "ActorTeleported"`: {Type: "ActorTeleported", SchemaVersion: 1},
		`unknown event "Actor"`:           {Type: "Actor", SchemaVersion: 1},
		"has version 99":                  {Type: "ActorPlaced", SchemaVersion: 99},
		"has no field 77":                 {Type: "ActorPlaced", SchemaVersion: 1, Payload: append(protowire.AppendTag(nil, 77, protowire.VarintType), 1)},
		"unknown enum value 77":           {Type: "ActorStarted", SchemaVersion: 1, Payload: append(protowire.AppendTag(nil, 1, protowire.VarintType), 77)},
	} {
		if _, _, err := Decode(event); !errors.Is(err, ErrTooNew) || !strings.Contains(err.Error(), want) {
			t.Errorf("got %v, want %q", err, want)
		}
	}
}
