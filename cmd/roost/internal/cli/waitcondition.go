package cli

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"google.golang.org/protobuf/reflect/protoreflect"

	"github.com/roost/roost/proto/apierr"
	"github.com/roost/roost/proto/codec"
	"github.com/roost/roost/proto/kinds"
	v1 "github.com/roost/roost/proto/roost/v1"
)

// waitCondition is the value of --for.
type waitCondition struct {
	// met is given nil for an object that does not exist.
	met func(kinds.Object) bool
	// survivesEnd is set if the goal stays within reach when the object has ended or is not there.
	survivesEnd bool
}

func parseWaitCondition(kind kinds.Kind, text string) (waitCondition, error) {
	key, value, paired := strings.Cut(text, "=")
	switch word := strings.ToLower(key); {
	case !paired && (word == "delete" || word == "deleted"):
		return waitCondition{met: func(object kinds.Object) bool { return object == nil }, survivesEnd: true}, nil
	case !paired && word == "create":
		return waitCondition{met: func(object kinds.Object) bool { return object != nil }, survivesEnd: true}, nil
	case !paired && word == "healthy":
		return fieldCondition(kind, "status.healthStatus", "HEALTHY")
	case !paired:
		return stateCondition(kind, text)
	case word == "state":
		return stateCondition(kind, value)
	case word == "condition":
		return statusCondition(kind, value)
	}
	return fieldCondition(kind, key, value)
}

func whileThere(met func(kinds.Object) bool) waitCondition {
	return waitCondition{met: func(object kinds.Object) bool { return object != nil && met(object) }}
}

func stateCondition(kind kinds.Kind, list string) (waitCondition, error) {
	if kind.States() == nil {
		return waitCondition{}, fmt.Errorf("%s have no state; wait for create, delete or PATH=VALUE", kind.Plural())
	}
	var states []string
	for word := range strings.SplitSeq(list, ",") {
		state, err := codec.ParseWord(strings.TrimSpace(word), kind.States())
		if err != nil {
			return waitCondition{}, fmt.Errorf("the state of %s %w", kind.Plural(), err)
		}
		states = append(states, state)
	}
	return whileThere(func(object kinds.Object) bool {
		state, _ := kind.Status(object)
		return slices.Contains(states, state)
	}), nil
}

func conditionsOf(object kinds.Object) (_ []*v1.Condition, possible bool) {
	if status, ok := kinds.Of(object).StatusOf(object).(interface{ GetConditions() []*v1.Condition }); ok {
		return status.GetConditions(), true
	}
	return nil, false
}

func statusCondition(kind kinds.Kind, text string) (waitCondition, error) {
	if _, possible := conditionsOf(kind.New()); !possible {
		return waitCondition{}, fmt.Errorf("%s have no conditions; wait for a state", kind.Plural())
	}
	name, word, _ := strings.Cut(text, "=")
	status, err := codec.ParseWord(cmp.Or(word, "TRUE"), []string{"TRUE", "FALSE", "UNKNOWN"})
	if err != nil {
		return waitCondition{}, fmt.Errorf("a condition's status %w", err)
	}
	return whileThere(func(object kinds.Object) bool {
		conditions, _ := conditionsOf(object)
		return slices.ContainsFunc(conditions, func(c *v1.Condition) bool {
			return strings.EqualFold(c.GetType(), name) && c.GetStatus().String() == status
		})
	}), nil
}

// fieldCondition reads the path and the value as a manifest would have them, and compares by meaning.
func fieldCondition(kind kinds.Kind, path, value string) (waitCondition, error) {
	path = strings.TrimPrefix(path, ".")
	node := codec.Node{Kind: codec.Plain, Text: value}
	var fields []protoreflect.FieldDescriptor
	keys := strings.Split(path, ".")
	for message, i := kind.ObjectType().Descriptor(), 0; message != nil && i < len(keys); i++ {
		field := cmp.Or(message.Fields().ByJSONName(keys[i]), message.Fields().ByName(protoreflect.Name(keys[i])))
		if field == nil {
			break // the decoder names it
		}
		if fields, message = append(fields, field), field.Message(); field.IsMap() && i+1 < len(keys) {
			keys, message = append(keys[:i+1], strings.Join(keys[i+1:], ".")), nil
		}
	}
	for _, key := range slices.Backward(keys) {
		node.Key = key
		node = record(node)
	}
	var faults apierr.Faults
	sample := kind.New()
	if codec.Fill(sample, node, &faults); faults.Err() != nil {
		return waitCondition{}, fmt.Errorf("%s", apierr.From(faults.Err()).GetMessage())
	}
	read := func(object kinds.Object) (found protoreflect.Value) {
		found = protoreflect.ValueOfMessage(object.ProtoReflect())
		for _, field := range fields {
			if field.HasPresence() && field.Message() == nil && !found.Message().Has(field) {
				return protoreflect.Value{} // an exit code that is not known is not 0
			}
			if found = found.Message().Get(field); field.IsMap() {
				return found.Map().Get(protoreflect.ValueOfString(keys[len(keys)-1]).MapKey())
			}
		}
		return found
	}
	return whileThere(func(object kinds.Object) bool { return read(object).Equal(read(sample)) }), nil
}
