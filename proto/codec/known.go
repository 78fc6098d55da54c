package codec

import (
	"fmt"
	"slices"

	"google.golang.org/protobuf/reflect/protoreflect"
	"google.golang.org/protobuf/types/known/durationpb"
	"google.golang.org/protobuf/types/known/timestamppb"

	"github.com/roost/roost/proto/apierr"
)

// CheckKnown adds a fault for each field or enum value in wire that descriptor
// lacks. Unmarshal passes over those in silence, so that a request or an event
// from a newer build would be half understood. Wire must be one that unmarshals.
func CheckKnown(descriptor protoreflect.MessageDescriptor, wire []byte, faults *apierr.Faults) {
	checker := knownChecker{faults: faults, path: make([]string, 0, 8)}
	checker.message(planOf(descriptor), wire)
}

type knownChecker struct {
	faults *apierr.Faults
	path   []string
}

func (c knownChecker) message(p *plan, wire []byte) {
	if p.isTime() {
		c.report(checkTime(p.name, wire))
	}
	for len(wire) > 0 {
		r, rest, err := nextRecord(wire)
		if err != nil {
			c.report(err)
			return
		}
		wire = rest
		i := p.indexOf(r.number)
		if i < 0 {
			c.enter(fmt.Sprintf("#%d", r.number)).report(fmt.Errorf("%s has no field %d", p.name.Name(), r.number))
			continue
		}
		c.enter(p.fields[i].name).field(&p.fields[i], r)
	}
}

func (c knownChecker) field(f *fieldPlan, r record) {
	values := []uint64{r.varint}
	switch {
	case f.packs(r):
		values, _ = unpack(r.bytes)
	case r.wireType != f.wireType:
		c.report(fmt.Errorf("is not encoded as a %s", f.kind))
		return
	case f.message != nil:
		c.message(f.message, r.bytes)
	}
	if f.words == nil {
		return
	}
	if i := slices.IndexFunc(values, func(v uint64) bool { return f.words[protoreflect.EnumNumber(v)] == "" }); i >= 0 {
		c.report(fmt.Errorf("unknown enum value %d", int32(values[i])))
	}
}

func checkTime(name protoreflect.FullName, wire []byte) error {
	seconds, nanos, err := firstTwo(wire)
	switch {
	case err != nil:
		return err
	case name == durationName:
		return (&durationpb.Duration{Seconds: int64(seconds.varint), Nanos: int32(nanos.varint)}).CheckValid()
	default:
		return (&timestamppb.Timestamp{Seconds: int64(seconds.varint), Nanos: int32(nanos.varint)}).CheckValid()
	}
}

func (c knownChecker) enter(field string) knownChecker {
	c.path = append(c.path, field)
	return c
}

func (c knownChecker) report(err error) {
	if err == nil {
		return
	}
	var path string
	for _, field := range c.path {
		path = FieldPath(path, field)
	}
	c.faults.Check(path, err)
}
