package codec

import (
	"encoding/base64"
	"fmt"
	"strconv"
	"time"

	"github.com/go-json-experiment/json/jsontext"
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
	if p.name == durationName || p.name == timestampName {
		w.time(p.name, wire)
		return
	}
	if p.name == fieldMaskName {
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
		if p.name == changeName && change.write(w, f, r) {
			continue
		}
		w.element(f, r)
	}
	w.closeField(open)
	w.absentFields(p, written)
	w.out = append(w.out, '}')
}

func (w *jsonWriter) absentFields(p *plan, written uint64) {
	for i := range p.fields {
		f := &p.fields[i]
		if !f.always || written&(1<<i) != 0 {
			continue
		}
		w.openField(f)
		switch {
		case f.list || f.isMap:
		case p.name == changeName && f.kind == protoreflect.BytesKind:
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
	w.out = append(append(append(w.out, '"'), f.name...), '"', ':')
	switch {
	case f.list:
		w.out = append(w.out, '[')
	case f.isMap:
		w.out = append(w.out, '{')
	}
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
		if value := f.enum.ByNumber(protoreflect.EnumNumber(r.varint)); value != nil {
			w.out = append(append(append(w.out, '"'), value.Name()...), '"')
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

func (w *jsonWriter) text(text []byte) {
	out, err := jsontext.AppendQuote(w.out, text)
	w.out = out
	w.fail(err)
}

func (w *jsonWriter) time(name protoreflect.FullName, wire []byte) {
	first, second, err := firstTwo(wire)
	w.fail(err)
	seconds, nanos := int64(first.varint), int64(second.varint)
	w.out = append(w.out, '"')
	if name == timestampName {
		w.out = time.Unix(seconds, 0).UTC().AppendFormat(w.out, time.RFC3339)
		w.out = append(appendFraction(w.out[:len(w.out)-len("Z")], nanos), 'Z', '"')
		return
	}
	if seconds < 0 || nanos < 0 {
		w.out, seconds, nanos = append(w.out, '-'), -seconds, -nanos
	}
	w.out = append(appendFraction(strconv.AppendInt(w.out, seconds, 10), nanos), 's', '"')
}

// appendFraction writes 0, 3, 6 or 9 digits, as protobuf's JSON does.
func appendFraction(dst []byte, nanos int64) []byte {
	if nanos == 0 {
		return dst
	}
	padded := nanos + 1e9 // its leading 1 keeps the zeros, and becomes the point
	for padded%1000 == 0 {
		padded /= 1000
	}
	point := len(dst)
	dst = strconv.AppendInt(dst, padded, 10)
	dst[point] = '.'
	return dst
}
