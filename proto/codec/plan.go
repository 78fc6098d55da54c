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
	shape  shape
	fields []fieldPlan // by rising number
	// indexes has each number's place among the fields, or -1.
	indexes []int
	// always has a bit for each field that is always_present.
	always uint64
}

// shape tells the messages that have a JSON form of their own.
type shape int

const (
	plainShape shape = iota
	durationShape
	timestampShape
	fieldMaskShape
	changeShape
)

var shapes = map[protoreflect.FullName]shape{durationName: durationShape, timestampName: timestampShape, fieldMaskName: fieldMaskShape, changeName: changeShape}

func (p *plan) isTime() bool { return p.shape == durationShape || p.shape == timestampShape }

type fieldPlan struct {
	number   protowire.Number
	name     string
	kind     protoreflect.Kind
	wireType protowire.Type
	list     bool
	isMap    bool
	always   bool
	words    map[protoreflect.EnumNumber]protoreflect.Name // of an enum
	message  *plan
	// opening is the JSON before the first value.
	opening string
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
	p := &plan{name: descriptor.FullName(), shape: shapes[descriptor.FullName()]}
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
			f.words = map[protoreflect.EnumNumber]protoreflect.Name{}
			for values, j := field.Enum().Values(), 0; j < values.Len(); j++ {
				f.words[values.Get(j).Number()] = values.Get(j).Name()
			}
		}
		if f.opening = `"` + f.name + `":`; f.list {
			f.opening += "["
		} else if f.isMap {
			f.opening += "{"
		}
		p.fields = append(p.fields, f)
	}
	slices.SortFunc(p.fields, func(a, b fieldPlan) int { return cmp.Compare(a.number, b.number) })
	for i, f := range p.fields {
		p.indexes = append(append(p.indexes, slices.Repeat([]int{-1}, int(f.number)-len(p.indexes))...), i)
		if f.always {
			p.always |= 1 << i
		}
	}
	return p
}

func (p *plan) indexOf(number protowire.Number) int {
	if int(number) < len(p.indexes) {
		return p.indexes[number]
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
	// Most fields have a tag and a length of one byte each.
	if len(wire) >= 2 && wire[0]|wire[1] < 0x80 && wire[0] >= 8 {
		r.number, r.wireType = protowire.DecodeTag(uint64(wire[0]))
		if end := 2 + int(wire[1]); r.wireType == protowire.BytesType && end <= len(wire) {
			r.bytes = wire[2:end]
			return r, wire[end:], nil
		}
	}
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
