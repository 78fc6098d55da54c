package codec

import (
	"encoding/base64"
	"fmt"
	"math/bits"
	"strconv"

	"google.golang.org/protobuf/encoding/protowire"
	"google.golang.org/protobuf/reflect/protoreflect"
)

// AppendJSON appends protobuf's JSON form of a message that is in wire form.
//
// It stands in for protojson for three reasons: views hold wire bytes, which it
// need not unmarshal; it honours always_present; and it shows a Change's event
// and object as JSON. The elements of a list must be adjacent, as Marshal
// writes them.
func AppendJSON(dst []byte, descriptor protoreflect.MessageDescriptor, wire []byte) ([]byte, error) {
	w := jsonWriter{out: dst}
	w.message(planOf(descriptor), wire)
	if w.err != nil {
		return nil, fmt.Errorf("write %s as JSON: %w", descriptor.Name(), w.err)
	}
	return w.out, nil
}

type jsonWriter struct {
	out []byte
	err error
}

func (w *jsonWriter) fail(err error) {
	if w.err == nil {
		w.err = err
	}
}

func (w *jsonWriter) message(p *plan, wire []byte) {
	if p.isTime() {
		w.time(p.shape, wire)
		return
	}
	if p.shape == fieldMaskShape {
		w.fieldMask(wire)
		return
	}
	var (
		written uint64 // a bit for each of the first 64 fields; later ones cannot be always_present
		open    *fieldPlan
		change  changeTypes
	)
	w.out = append(w.out, '{')
	for len(wire) > 0 && w.err == nil {
		r, rest, err := nextRecord(wire)
		wire = rest
		if err != nil {
			w.fail(err)
			return
		}
		i := p.indexOf(r.number)
		if i < 0 {
			w.fail(fmt.Errorf("%s has no field %d", p.name.Name(), r.number))
			return
		}
		f := &p.fields[i]
		if f == open {
			w.out = append(w.out, ',')
		} else {
			w.closeField(open)
			w.openField(f)
			open, written = f, written|1<<i
		}
		if p.shape == changeShape && change.write(w, f, r) {
			continue
		}
		w.element(f, r)
	}
	w.closeField(open)
	w.absentFields(p, written)
	w.out = append(w.out, '}')
}

func (w *jsonWriter) absentFields(p *plan, written uint64) {
	for absent := p.always &^ written; absent != 0; absent &= absent - 1 {
		f := &p.fields[bits.TrailingZeros64(absent)]
		w.openField(f)
		switch {
		case f.list || f.isMap:
		case p.shape == changeShape && f.kind == protoreflect.BytesKind:
			w.out = append(w.out, "{}"...)
		default:
			w.value(f, record{})
		}
		w.closeField(f)
	}
}

func (w *jsonWriter) openField(f *fieldPlan) {
	if w.out[len(w.out)-1] != '{' {
		w.out = append(w.out, ',')
	}
	w.out = append(w.out, f.opening...)
}

func (w *jsonWriter) closeField(f *fieldPlan) {
	switch {
	case f == nil:
	case f.list:
		w.out = append(w.out, ']')
	case f.isMap:
		w.out = append(w.out, '}')
	}
}

func (w *jsonWriter) element(f *fieldPlan, r record) {
	switch {
	case f.isMap:
		key, value, err := firstTwo(r.bytes)
		w.fail(err)
		w.text(key.bytes)
		w.out = append(w.out, ':')
		w.value(&f.message.fields[1], value)
	case f.packs(r):
		values, err := unpack(r.bytes)
		w.fail(err)
		for i, value := range values {
			if i > 0 {
				w.out = append(w.out, ',')
			}
			w.value(f, record{varint: value})
		}
	default:
		w.value(f, r)
	}
}

func (w *jsonWriter) value(f *fieldPlan, r record) {
	switch f.kind {
	case protoreflect.MessageKind:
		w.message(f.message, r.bytes)
	case protoreflect.StringKind:
		w.text(r.bytes)
	case protoreflect.BytesKind:
		w.out = append(base64.StdEncoding.AppendEncode(append(w.out, '"'), r.bytes), '"')
	case protoreflect.BoolKind:
		w.out = strconv.AppendBool(w.out, protowire.DecodeBool(r.varint))
	case protoreflect.EnumKind:
		if word := f.words[protoreflect.EnumNumber(r.varint)]; word != "" {
			w.out = append(append(append(w.out, '"'), word...), '"')
		} else {
			w.out = strconv.AppendInt(w.out, int64(int32(r.varint)), 10)
		}
	case protoreflect.Int32Kind, protoreflect.Uint32Kind:
		w.out = strconv.AppendInt(w.out, int64(r.varint), 10)
	case protoreflect.Int64Kind:
		w.out = append(strconv.AppendInt(append(w.out, '"'), int64(r.varint), 10), '"')
	case protoreflect.Uint64Kind:
		w.out = append(strconv.AppendUint(append(w.out, '"'), r.varint, 10), '"')
	default:
		w.fail(fmt.Errorf("field %s has the type %s, which the API does not use", f.name, f.kind))
	}
}
