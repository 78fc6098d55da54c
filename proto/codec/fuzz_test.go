package codec_test

import (
	"cmp"
	"encoding/json"
	"slices"
	"strings"
	"testing"

	"google.golang.org/protobuf/encoding/protojson"
	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/reflect/protoreflect"
	"google.golang.org/protobuf/reflect/protoregistry"

	"github.com/roost/roost/proto/apierr"
	"github.com/roost/roost/proto/codec"
	"github.com/roost/roost/proto/kinds"
	v1 "github.com/roost/roost/proto/roost/v1"
)

var commandSeeds = []struct{ request, body string }{
	{"CreateTemplateRequest", `{"metadata":{"name":"t","labels":{"a":"b"}},"spec":{"access":"public","idle":{"suspend_after":"1.5m"},` +
		`"executable":{"executablePath":"sh","args":["-c","\u00e9\ud83d\ude00"],"env":[{"name":"A","value":"1"}]}},"wait":"30s"}`},
	{"UpdateActorRequest", `{"name":"a","metadata":{"version":"3","createTime":"2026-01-02T15:04:05.5+01:00"},"updateMask":"labels,spec.template"}`},
	{"CreateActorRequest", `{"metadata":{"createTime":"0001-01-01T00:00:00Z","updateTime":"9999-12-31T23:59:59Z"},"spec":null}`},
	{"ScaleReplicaSetRequest", `{"name":"r","replicas":1.2e1,"wait":"-0.000000001s"}`},
	{"CreatePoolRequest", `{"metadata":{"name":"p","annotations":{"":""}},"spec":{}}`},
	{"UpdateTenantRequest", `{"updateMask":"spec.quotas.awakeActors"}`},
	{"UpdateTagRequest", `{"updateMask":["a\u0001"]}`},
	{"HoldActorRequest", `{"for":"1h0.5s"}`},
	{"ScheduleActorRequest", `{"wake":{"at":"2026-01-02T15:04:05Z"}}`},
	{"CreateTokenRequest", `{"spec":{"scope":"read"}}`},
	{"ChangesRequest", `{"after":"18446744073709551615"}`},
}

// requestFor finds a request by its name, or the next in order, so that any change to a name gives one.
func requestFor() func(name string) protoreflect.MessageType {
	var all []protoreflect.MessageType
	nameOf := func(message protoreflect.MessageType) string { return string(message.Descriptor().Name()) }
	protoregistry.GlobalTypes.RangeMessages(func(message protoreflect.MessageType) bool {
		if message.Descriptor().FullName().Parent() == kinds.Package && strings.HasSuffix(nameOf(message), "Request") {
			all = append(all, message)
		}
		return true
	})
	slices.SortFunc(all, func(a, b protoreflect.MessageType) int { return cmp.Compare(nameOf(a), nameOf(b)) })
	return func(name string) protoreflect.MessageType {
		i, _ := slices.BinarySearchFunc(all, name, func(message protoreflect.MessageType, name string) int { return cmp.Compare(nameOf(message), name) })
		return all[i%len(all)]
	}
}

func FuzzJSONCommand(f *testing.F) {
	for _, seed := range commandSeeds {
		f.Add(seed.request, seed.body)
	}
	f.Add("CreateActorRequest", utf16LE(`{"metadata":{"name":"a","name":[{}]}}`))
	f.Add("ScheduleActorRequest", `{"wake":{"at":"0000-01-01T00:00:00Z"}}`)
	f.Add("ScheduleActorRequest", `{"wake":{"at":"9999-12-31T23:59:59-01:00"}}`)
	request := requestFor()
	f.Fuzz(func(t *testing.T, name, body string) {
		ours, stock := request(name).New().Interface(), request(name).New().Interface()
		if err := decode(codec.JSON, body, ours); err != nil {
			checkRefusal(t, err)
			return
		}
		if protojson.Unmarshal([]byte(body), stock) == nil && !proto.Equal(unmasked(ours), unmasked(stock)) {
			t.Fatalf("the decoder read %v, and protojson %v", ours, stock)
		}
		checkStorable(t, ours)
	})
}

func FuzzProtobufCommand(f *testing.F) {
	request := requestFor()
	for _, seed := range commandSeeds {
		message := request(seed.request).New().Interface()
		if err := decode(codec.JSON, seed.body, message); err != nil {
			f.Fatal(seed.request, err)
		}
		f.Add(seed.request, string(mustMarshal(f, message)))
	}
	f.Fuzz(func(t *testing.T, name, body string) {
		message := request(name).New().Interface()
		if err := decode(codec.Protobuf, body, message); err != nil {
			checkRefusal(t, err)
			return
		}
		checkStorable(t, message)
	})
}

func checkRefusal(t *testing.T, err error) {
	t.Helper()
	reply := codec.JSON.EncodeError(apierr.From(err))
	if apierr.Code(err) != v1.Error_INVALID_ARGUMENT || !json.Valid(reply) || len(reply) > codec.MaxBodyBytes {
		t.Fatalf("%v is answered with %.500q", err, reply)
	}
}

// checkStorable follows what was accepted into the log, where a replay checks it, and out again as JSON.
func checkStorable(t *testing.T, accepted proto.Message) {
	t.Helper()
	replayed, shown := accepted.ProtoReflect().New().Interface(), accepted.ProtoReflect().New().Interface()
	if err := decode(codec.Protobuf, string(mustMarshal(t, accepted)), replayed); err != nil || !proto.Equal(replayed, accepted) {
		t.Fatalf("%v was accepted, and its wire form is read as %v, %v", accepted, replayed, err)
	}
	text, err := codec.MarshalJSON(accepted)
	if err != nil || !json.Valid(text) {
		t.Fatalf("%v is shown as %s, %v", accepted, text, err)
	}
	if text, err = codec.MarshalJSON(unmasked(accepted)); err == nil {
		err = protojson.Unmarshal(text, shown)
	}
	if err != nil || !proto.Equal(shown, unmasked(accepted)) {
		t.Fatalf("%v is shown as %s, which protojson reads as %v, %v", accepted, text, shown, err)
	}
}

// unmasked is for comparing with protojson, which respells a mask's paths and refuses odd ones. We leave both to the decisions.
func unmasked(message proto.Message) proto.Message {
	plain := proto.Clone(message).ProtoReflect()
	if mask := plain.Descriptor().Fields().ByName("update_mask"); mask != nil {
		plain.Clear(mask)
	}
	return plain.Interface()
}
