package codec

import (
	"cmp"
	"errors"
	"slices"
	"sync"

	"google.golang.org/protobuf/encoding/protowire"
	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/reflect/protoreflect"

	v1 "github.com/roost/roost/proto/roost/v1"
)

// plan is what walking a message's wire form needs of its descriptor, looked up once.
type plan struct {
	name   protoreflect.FullName
	fields []fieldPlan // by rising number
}

type fieldPlan struct {
	number   protowire.Number
	name     string
	kind     protoreflect.Kind
	wireType protowire.Type
	list     bool
	isMap    bool
	always   bool
	enum     protoreflect.EnumValueDescriptors
	message  *plan
}

var (
	plans    sync.Map // protoreflect.MessageDescriptor to a finished *plan
	planning sync.Mutex
)

func planOf(descriptor protoreflect.MessageDescriptor) *plan {
	if known, ok := plans.Load(descriptor); ok {
		p, _ := known.(*plan)
		return p
	}
	planning.Lock()
	defer planning.Unlock()
	p := buildPlan(descriptor, map[protoreflect.FullName]*plan{})
	plans.Store(descriptor, p)
	return p
}

// buildPlan keeps the plans it has begun, since a message may contain itself.
func buildPlan(descriptor protoreflect.MessageDescriptor, begun map[protoreflect.FullName]*plan) *plan {
	if p := begun[descriptor.FullName()]; p != nil {
		return p
	}
	p := &plan{name: descriptor.FullName()}
	begun[p.name] = p
	for i := range descriptor.Fields().Len() {
		field := descriptor.Fields().Get(i)
		always, _ := proto.GetExtension(field.Options(), v1.E_AlwaysPresent).(bool)
		f := fieldPlan{number: field.Number(), name: field.JSONName(), kind: field.Kind(), list: field.IsList(), isMap: field.IsMap(), always: always}
		switch field.Kind() {
		case protoreflect.MessageKind:
			f.wireType, f.message = protowire.BytesType, buildPlan(field.Message(), begun)
		case protoreflect.StringKind, protoreflect.BytesKind:
			f.wireType = protowire.BytesType
		case protoreflect.EnumKind:
			f.enum = field.Enum().Values()
		}
		p.fields = append(p.fields, f)
	}
	slices.SortFunc(p.fields, func(a, b fieldPlan) int { return cmp.Compare(a.number, b.number) })
	return p
}

func (p *plan) indexOf(number protowire.Number) int {
	if i := int(number) - 1; i < len(p.fields) && p.fields[i].number == number {
		return i
	}
	for i := range p.fields {
		if p.fields[i].number == number {
			return i
		}
	}
	return -1
}

// packs reports whether r holds several elements of a list of numbers.
func (f *fieldPlan) packs(r record) bool {
	return f.list && f.wireType == protowire.VarintType && r.wireType == protowire.BytesType
}

// record is one field of a message in wire form.
type record struct {
	number   protowire.Number
	wireType protowire.Type
	varint   uint64
	bytes    []byte
}

var errMalformed = errors.New("malformed protobuf")

func nextRecord(wire []byte) (r record, rest []byte, err error) {
	var n int
	if r.number, r.wireType, n = protowire.ConsumeTag(wire); n < 0 {
		return r, nil, errMalformed
	}
	wire = wire[n:]
	switch r.wireType {
	case protowire.VarintType:
		r.varint, n = protowire.ConsumeVarint(wire)
	case protowire.BytesType:
		r.bytes, n = protowire.ConsumeBytes(wire)
	default:
		n = protowire.ConsumeFieldValue(r.number, r.wireType, wire)
	}
	if n < 0 {
		return r, nil, errMalformed
	}
	return r, wire[n:], nil
}

func unpack(packed []byte) ([]uint64, error) {
	var values []uint64
	for len(packed) > 0 {
		value, n := protowire.ConsumeVarint(packed)
		if n < 0 {
			return nil, errMalformed
		}
		values, packed = append(values, value), packed[n:]
	}
	return values, nil
}

// firstTwo reads fields 1 and 2, which are all that a map entry or a time has.
func firstTwo(wire []byte) (first, second record, err error) {
	for len(wire) > 0 && err == nil {
		var r record
		switch r, wire, err = nextRecord(wire); r.number {
		case 1:
			first = r
		case 2:
			second = r
		}
	}
	return first, second, err
}
