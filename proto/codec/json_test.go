package codec_test

import (
	"encoding/json"
	"errors"
	"reflect"
	"slices"
	"strings"
	"testing"
	"time"

	"google.golang.org/protobuf/encoding/protojson"
	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/reflect/protoreflect"
	"google.golang.org/protobuf/reflect/protoregistry"
	"google.golang.org/protobuf/types/known/durationpb"
	"google.golang.org/protobuf/types/known/fieldmaskpb"
	"google.golang.org/protobuf/types/known/timestamppb"
	"pgregory.net/rapid"

	"github.com/roost/roost/proto/codec"
	"github.com/roost/roost/proto/kinds"
	v1 "github.com/roost/roost/proto/roost/v1"
)

// Every message of the API, filled at random, must come back whole through
// protojson and through the decoder. That also catches a new field of a type
// that the codec lacks.
func TestJSONAgreesWithProtojson(t *testing.T) {
	var types []protoreflect.MessageType
	protoregistry.GlobalTypes.RangeMessages(func(message protoreflect.MessageType) bool {
		// An ActivityRow is only stored in the views, and is never JSON.
		if d := message.Descriptor(); d.ParentFile().Package() == kinds.Package && !strings.HasPrefix(string(d.Name()), "Change") && d.Name() != "ActivityRow" {
			types = append(types, message)
		}
		return true
	})
	slices.SortFunc(types, func(a, b protoreflect.MessageType) int {
		return strings.Compare(string(a.Descriptor().FullName()), string(b.Descriptor().FullName()))
	})
	rapid.Check(t, func(t *rapid.T) {
		for _, messageType := range types {
			want := messageType.New()
			fill(t, want)
			text, err := codec.MarshalJSON(want.Interface())
			if err != nil {
				t.Fatal(err)
			}
			stock, ours := messageType.New().Interface(), messageType.New().Interface()
			if err := protojson.Unmarshal(text, stock); err != nil || !proto.Equal(stock, want.Interface()) {
				t.Fatalf("protojson read %s as %v, %v", text, stock, err)
			}
			if err := decode(codec.JSON, string(text), ours); err != nil || !proto.Equal(ours, want.Interface()) {
				t.Fatalf("the decoder read %s as %v, %v", text, ours, err)
			}
		}
	})
}

func fill(t *rapid.T, message protoreflect.Message) {
	fields := message.Descriptor().Fields()
	for i := range fields.Len() {
		field := fields.Get(i)
		for range rapid.IntRange(0, 2).Draw(t, "count") {
			switch {
			case field.IsMap():
				message.Mutable(field).Map().Set(draw(t, field.MapKey(), nil).MapKey(), draw(t, field.MapValue(), message.Mutable(field).Map().NewValue))
			case field.IsList():
				list := message.Mutable(field).List()
				list.Append(draw(t, field, list.NewElement))
			default:
				message.Set(field, draw(t, field, func() protoreflect.Value { return message.NewField(field) }))
			}
		}
	}
}

func draw(t *rapid.T, field protoreflect.FieldDescriptor, blank func() protoreflect.Value) protoreflect.Value {
	switch field.Kind() {
	case protoreflect.StringKind:
		return protoreflect.ValueOfString(rapid.StringN(0, 6, -1).Draw(t, "string"))
	case protoreflect.BytesKind:
		return protoreflect.ValueOfBytes(rapid.SliceOfN(rapid.Byte(), 0, 4).Draw(t, "bytes"))
	case protoreflect.BoolKind:
		return protoreflect.ValueOfBool(rapid.Bool().Draw(t, "bool"))
	case protoreflect.Int32Kind:
		return protoreflect.ValueOfInt32(rapid.Int32().Draw(t, "int32"))
	case protoreflect.Int64Kind:
		return protoreflect.ValueOfInt64(rapid.Int64().Draw(t, "int64"))
	case protoreflect.Uint32Kind:
		return protoreflect.ValueOfUint32(rapid.Uint32().Draw(t, "uint32"))
	case protoreflect.Uint64Kind:
		return protoreflect.ValueOfUint64(rapid.Uint64().Draw(t, "uint64"))
	case protoreflect.EnumKind:
		values := field.Enum().Values()
		return protoreflect.ValueOfEnum(values.Get(rapid.IntRange(0, values.Len()-1).Draw(t, "enum")).Number())
	case protoreflect.MessageKind:
		value := blank()
		switch message := value.Message().Interface().(type) {
		case *durationpb.Duration:
			proto.Merge(message, durationpb.New(time.Duration(rapid.Int64Range(-1<<62, 1<<62).Draw(t, "duration"))))
		case *fieldmaskpb.FieldMask:
			message.Paths = rapid.SliceOfN(rapid.SampledFrom([]string{"labels", "spec.scope"}), 0, 2).Draw(t, "paths")
		case *timestamppb.Timestamp:
			proto.Merge(message, timestamppb.New(time.Unix(0, rapid.Int64().Draw(t, "time"))))
		case *v1.ExecutableProbe:
			// It holds a spec, which has probes again, without end.
			message.ExecutableTemplate = &v1.ExecutableSpec{ExecutablePath: rapid.String().Draw(t, "path")}
		default:
			fill(t, value.Message())
		}
		return value
	default:
		t.Fatalf("the codec has no support for %s, a %s", field.FullName(), field.Kind())
		return protoreflect.Value{}
	}
}

func mustMarshal(tb testing.TB, message proto.Message) []byte {
	tb.Helper()
	wire, err := codec.Marshal(message)
	if err != nil {
		tb.Fatal(err)
	}
	return wire
}

func TestExactJSON(t *testing.T) {
	actor := &v1.Actor{Metadata: &v1.Metadata{Name: "a", Version: 3}, Status: &v1.ActorStatus{State: v1.Actor_RUNNING}}
	for want, message := range map[string]proto.Message{
		`{"items":[],"nextPageToken":"","position":"0"}`: &v1.ActorList{},
		`{"position":"42","actor":{"metadata":{"name":"a","version":"3"},"status":{"state":"RUNNING"}},"resumed":false}`: &v1.ActorReply{
			Position: 42, Actor: actor, Resumed: new(false),
		},
		`{"createTime":"1970-01-01T00:00:01.020Z"}`: &v1.Metadata{CreateTime: &timestamppb.Timestamp{Seconds: 1, Nanos: 20e6}},
		`{"suspendAfter":"300s"}`:                   &v1.IdlePolicy{SuspendAfter: durationpb.New(5 * time.Minute)},
		`{"type":"ActorDeleted","kind":"actor","object":{"metadata":{"name":"a","version":"3"},"status":{"state":"RUNNING"}},` +
			`"tenant":"","commandId":"","event":{},"deleted":false}`: &v1.Change{Type: "ActorDeleted", Kind: "actor", Object: mustMarshal(t, actor)},
	} {
		if got, err := codec.MarshalJSON(message); err != nil || string(got) != want {
			t.Errorf("got %s, %v\nwant %s", got, err, want)
		}
	}
}

func TestChangeRoundTrip(t *testing.T) {
	want := &v1.Change{
		Position: 7, Type: "ActorPlaced", Kind: "actor", Name: "a",
		Event:  mustMarshal(t, &v1.ActorPlaced{Worker: "w", Attempt: 2}),
		Object: mustMarshal(t, &v1.Actor{Spec: &v1.ActorSpec{Template: "t"}}),
	}
	text, err := codec.MarshalJSON(want)
	if err != nil {
		t.Fatal(err)
	}
	var plain struct{ Event map[string]string }
	if err := json.Unmarshal(text, &plain); err != nil || !reflect.DeepEqual(plain.Event, map[string]string{"worker": "w", "attempt": "2"}) {
		t.Errorf("the event in %s is not inline: %v", text, err)
	}
	if got, err := codec.UnmarshalChange(text); err != nil || !proto.Equal(got, want) {
		t.Errorf("got %v, %v", got, err)
	}
	future, err := codec.UnmarshalChange([]byte(`{"position":"8","type":"Later","kind":"later","event":{"a":1},"object":{},"more":1}`))
	if err != nil || future.GetPosition() != 8 {
		t.Errorf("a newer server's change gave %v, %v", future, err)
	}
}

// The server assembles replies and lists by field number, for every kind.
func TestEveryKindFitsTheEnvelopes(t *testing.T) {
	for _, kind := range kinds.All() {
		object := mustMarshal(t, &v1.Template{Metadata: &v1.Metadata{Name: "x"}}) // metadata is field 1 of all
		reply, err := codec.JSON.Encode(kind.ReplyType().Descriptor(), codec.ReplyWire(4, mustMarshal(t, &v1.Error{Message: "m"}), object, nil))
		if want := `{"position":"4","error":{"message":"m"},"` + string(kind) + `":{"metadata":{"name":"x"}}}`; err != nil || string(reply) != want {
			t.Errorf("got %s, %v; want %s", reply, err, want)
		}
		list, err := codec.JSON.Encode(kind.ListType().Descriptor(), codec.ListWire([][]byte{object}, "t", 4))
		if want := `{"items":[{"metadata":{"name":"x"}}],"nextPageToken":"t","position":"4"}`; err != nil || string(list) != want {
			t.Errorf("%s: got %s, %v", kind, list, err)
		}
	}
}

func BenchmarkActorToJSON(b *testing.B) {
	now := timestamppb.Now()
	wire := mustMarshal(b, &v1.Actor{
		Metadata: &v1.Metadata{Tenant: "acme", Name: "a1", Uid: "0b9e3a0c-5d0f-4a53-9c0e-6f1d2b7a8c44", Version: 3, CreateTime: now, UpdateTime: now},
		Spec:     &v1.ActorSpec{Template: "counter"}, Status: &v1.ActorStatus{State: v1.Actor_SUSPENDED, Goal: v1.Actor_SUSPENDED},
	})
	b.Run("codec", func(b *testing.B) {
		for b.Loop() {
			if _, err := codec.JSON.Encode(kinds.Actor.ObjectType().Descriptor(), wire); err != nil {
				b.Fatal(err)
			}
		}
	})
	b.Run("protojson", func(b *testing.B) {
		for b.Loop() {
			var actor v1.Actor
			if err := proto.Unmarshal(wire, &actor); err != nil {
				b.Fatal(err)
			}
			if _, err := protojson.Marshal(&actor); err != nil {
				b.Fatal(err)
			}
		}
	})
}

// Text is looked at eight bytes at a time, so each character has to be tried in each place.
func TestEveryCharacterIsEscapedWhereverItStands(t *testing.T) {
	for character := range rune(0x180) {
		for place := range 19 {
			sent := &v1.Metadata{Name: strings.Repeat("#", place) + string(character) + strings.Repeat("]", 18-place)}
			text, err := codec.MarshalJSON(sent)
			read := &v1.Metadata{}
			if err = errors.Join(err, protojson.Unmarshal(text, read)); err != nil || read.GetName() != sent.GetName() {
				t.Fatalf("%q was written as %s: %v", sent.GetName(), text, err)
			}
		}
	}
}
