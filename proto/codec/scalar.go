package codec

import (
	"cmp"
	"encoding/base64"
	"fmt"
	"math"
	"strconv"
	"strings"
	"time"

	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/reflect/protoreflect"
	"google.golang.org/protobuf/types/known/durationpb"
	"google.golang.org/protobuf/types/known/timestamppb"

	"github.com/roost/roost/proto/apierr"
	v1 "github.com/roost/roost/proto/roost/v1"
)

const (
	durationName  protoreflect.FullName = "google.protobuf.Duration"
	timestampName protoreflect.FullName = "google.protobuf.Timestamp"
)

func isTime(message protoreflect.MessageDescriptor) bool {
	return message.FullName() == durationName || message.FullName() == timestampName
}

func parseScalar(field protoreflect.FieldDescriptor, node *Node) (protoreflect.Value, error) {
	var none protoreflect.Value
	isText := node.Kind == String || node.Kind == Plain
	switch field.Kind() {
	case protoreflect.StringKind:
		if !isText && (node.Kind != Number || !proto.HasExtension(field.Options(), v1.E_TakesNumber)) {
			return none, mustBe("a string", node)
		}
		return protoreflect.ValueOfString(node.Text), nil
	case protoreflect.BytesKind:
		data, err := base64.StdEncoding.DecodeString(node.Text)
		if !isText || err != nil {
			return none, mustBe("base64", node)
		}
		return protoreflect.ValueOfBytes(data), nil
	case protoreflect.BoolKind:
		isTrue := strings.EqualFold(node.Text, "true")
		if !isTrue && !strings.EqualFold(node.Text, "false") {
			return none, mustBe("true or false", node)
		}
		return protoreflect.ValueOfBool(isTrue), nil
	case protoreflect.EnumKind:
		return parseEnum(field.Enum().Values(), node)
	case protoreflect.MessageKind:
		return parseTime(field.Message().FullName(), node)
	default:
		return parseInteger(field.Kind(), node)
	}
}

func parseInteger(kind protoreflect.Kind, node *Node) (protoreflect.Value, error) {
	text := node.Text
	// Some languages write every number as a float: 5.0, 1e3.
	if strings.ContainsAny(text, ".eE") {
		if number, err := strconv.ParseFloat(text, 64); err == nil && number == math.Trunc(number) && math.Abs(number) < 1<<53 {
			text = strconv.FormatInt(int64(number), 10)
		}
	}
	switch kind {
	case protoreflect.Int32Kind:
		number, err := strconv.ParseInt(text, 10, 32)
		return protoreflect.ValueOfInt32(int32(number)), unless(err, "a whole number that fits 32 bits", node)
	case protoreflect.Int64Kind:
		number, err := strconv.ParseInt(text, 10, 64)
		return protoreflect.ValueOfInt64(number), unless(err, "a whole number", node)
	case protoreflect.Uint32Kind:
		number, err := strconv.ParseUint(text, 10, 32)
		return protoreflect.ValueOfUint32(uint32(number)), unless(err, "a whole number from 0 to 4294967295", node)
	case protoreflect.Uint64Kind:
		number, err := strconv.ParseUint(text, 10, 64)
		return protoreflect.ValueOfUint64(number), unless(err, "a whole number, 0 or more", node)
	default:
		return protoreflect.Value{}, fmt.Errorf("has the type %s, which the API does not use", kind)
	}
}

func parseEnum(values protoreflect.EnumValueDescriptors, node *Node) (protoreflect.Value, error) {
	if node.Kind == String && node.Text == "" {
		return protoreflect.ValueOfEnum(0), nil
	}
	word := bareWord(node.Text)
	var known []string
	for i := range values.Len() {
		value := values.Get(i)
		if word == bareWord(string(value.Name())) || node.Text == strconv.Itoa(int(value.Number())) {
			return protoreflect.ValueOfEnum(value.Number()), nil
		}
		if i > 0 {
			known = append(known, string(value.Name()))
		}
	}
	return protoreflect.Value{}, mustBe("one of "+strings.Join(known, ", "), node)
}

// ParseWord finds an upper-case word such as FAILED_TO_START however it is
// spelled: failed_to_start, FailedToStart, failed-to-start.
func ParseWord(text string, known []string) (string, error) {
	for _, word := range known {
		if bareWord(text) == bareWord(word) {
			return word, nil
		}
	}
	return "", fmt.Errorf("must be one of %s, not %s", strings.Join(known, ", "), apierr.Quote(text))
}

var separators = strings.NewReplacer("_", "", "-", "")

func bareWord(word string) string {
	return strings.ToUpper(separators.Replace(word))
}

func parseTime(name protoreflect.FullName, node *Node) (protoreflect.Value, error) {
	if name == durationName {
		duration, err := time.ParseDuration(node.Text)
		return protoreflect.ValueOfMessage(durationpb.New(duration).ProtoReflect()),
			unless(err, `a duration with a unit, such as "30s" or "5m"`, node)
	}
	instant, err := time.Parse(time.RFC3339Nano, node.Text)
	stamp := timestamppb.New(instant)
	// RFC 3339 reaches beyond the years 1 to 9999, and a replay would refuse such a time.
	return protoreflect.ValueOfMessage(stamp.ProtoReflect()),
		unless(cmp.Or(err, stamp.CheckValid()), `a time such as "2026-01-02T15:04:05Z"`, node)
}

func unless(err error, expected string, node *Node) error {
	if err != nil {
		return mustBe(expected, node)
	}
	return nil
}

func mustBe(expected string, node *Node) error {
	return fmt.Errorf("must be %s, not %s", expected, node.describe())
}
