package apidoc

import (
	"io/fs"
	"strings"
	"sync"

	"google.golang.org/protobuf/reflect/protoreflect"

	"github.com/roost/roost/proto/kinds"
	v1 "github.com/roost/roost/proto/roost/v1"
)

// nameOf is like "Actor.State".
func nameOf(d protoreflect.Descriptor) string {
	return strings.TrimPrefix(string(d.FullName()), string(kinds.Package)+".")
}

// commentOn is the one above a message, an enum, a field or an enum's value, on one line.
func commentOn(d protoreflect.Descriptor) string {
	if _, isValue := d.(protoreflect.EnumValueDescriptor); isValue {
		return comments()[nameOf(d.Parent())+"."+string(d.Name())] // its own full name leaves the enum out
	}
	return comments()[nameOf(d)]
}

var comments = sync.OnceValue(func() map[string]string {
	found := map[string]string{}
	files, _ := fs.Glob(v1.Sources, "*.proto") // the pattern is valid
	for _, file := range files {
		text, _ := v1.Sources.ReadFile(file) // it has just been listed
		readComments(string(text), found)
	}
	return found
})

// readComments needs a file as `buf format` writes it, with one declaration on a line.
func readComments(text string, into map[string]string) {
	// scopes has what names begin with in each open block.
	scopes, above := []string{""}, ""
	for line := range strings.Lines(text) {
		line = strings.TrimSpace(line)
		if words, isComment := strings.CutPrefix(line, "//"); isComment {
			above = strings.TrimSpace(above + words)
			continue
		}
		scope, words := scopes[len(scopes)-1], strings.Fields(line)
		inner := scope
		declared, _, isField := strings.Cut(line, " = ")
		switch {
		case len(words) > 2 && (words[0] == "message" || words[0] == "enum"):
			into[scope+words[1]], inner = above, scope+words[1]+"."
		case isField:
			into[scope+declared[strings.LastIndexByte(declared, ' ')+1:]] = above
		}
		above = ""
		if strings.HasSuffix(line, "{") {
			scopes = append(scopes, inner)
		} else if strings.HasPrefix(line, "}") && len(scopes) > 1 {
			scopes = scopes[:len(scopes)-1]
		}
	}
}
