package codec

import (
	"cmp"
	"maps"
	"net/url"
	"slices"
	"unicode/utf8"

	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/reflect/protoreflect"

	"github.com/roost/roost/proto/apierr"
)

// switchWords are further ways in which a URL sets a bool: ?follow, ?follow=1.
var switchWords = map[string]string{"": "true", "1": "true", "0": "false"}

// FillFromQuery is Fill for a URL's parameters. It leaves out empty values, which a
// form or a script sends for what is not set.
func FillFromQuery(message proto.Message, parameters url.Values, faults *apierr.Faults) {
	root, fields := Node{Kind: Object}, message.ProtoReflect().Descriptor().Fields()
	for _, key := range slices.Sorted(maps.Keys(parameters)) {
		field := cmp.Or(fields.ByJSONName(key), fields.ByName(protoreflect.Name(key)))
		for _, value := range parameters[key] {
			if field != nil && field.Kind() == protoreflect.BoolKind {
				value = cmp.Or(switchWords[value], value)
			}
			switch {
			case !utf8.ValidString(value):
				faults.Add(apierr.Clip(key), "must be UTF-8")
			case value != "":
				root.Children = append(root.Children, Node{Kind: Plain, Key: key, Text: value})
			}
		}
	}
	Fill(message, root, faults)
}
