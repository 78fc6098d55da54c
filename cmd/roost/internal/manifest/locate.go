package manifest

import (
	"errors"
	"fmt"
	"regexp"
	"strconv"
	"strings"

	"github.com/roost/roost/proto/apierr"
	"github.com/roost/roost/proto/codec"
)

// envelopePaths has the document's field for each part of a command that is not in its body.
var envelopePaths = map[string]string{"tenant": "metadata.tenant", "name": "metadata.name"}

// Locate puts the file and line before each faulty field of err, or before err as a whole.
func (d *Document) Locate(err error) error {
	if err == nil {
		return nil
	}
	fields := apierr.From(err).GetFields()
	if len(fields) == 0 {
		return fmt.Errorf("%s: %w", d.Place(""), err)
	}
	faults := make([]error, len(fields))
	for i, field := range fields {
		path := field.GetPath()
		if own, found := envelopePaths[path]; found && d.root.Child(path) == nil {
			path = own
		}
		faults[i] = d.Fault(path, "%s", field.GetMessage())
	}
	return errors.Join(faults...)
}

// Fault reads "file:line: path: message".
func (d *Document) Fault(path, format string, args ...any) error {
	return fmt.Errorf("%s: %s: %s", d.Place(path), path, fmt.Sprintf(format, args...))
}

// Place is the file and line of a field, or of the nearest one around it that is written out.
func (d *Document) Place(path string) string { return Place(d.File, LineOf(&d.root, path)) }

var leadingLine = regexp.MustCompile(`^(?:yaml: )?(?:line (\d+): )?`)

// LocateSyntax gives a parser's error the form of the others.
func LocateSyntax(file string, err error) error {
	line, message := splitLine(err)
	return fmt.Errorf("%s: %s", Place(file, line), message)
}

func splitLine(err error) (line int, message string) {
	found := leadingLine.FindStringSubmatch(err.Error())
	line, _ = strconv.Atoi(found[1]) // then it has none
	return line, err.Error()[len(found[0]):]
}

// Place reads "file:line", or "file" if the line is 0.
func Place(file string, line int) string {
	if line == 0 {
		return file
	}
	return file + ":" + strconv.Itoa(line)
}

// LineOf follows a fault's path as far as the node has it.
func LineOf(node *codec.Node, path string) int {
	for next := node; next != nil; next, path = step(node, path) {
		node = next
	}
	return node.Line
}

var separators = strings.NewReplacer("_", "", "-", "")

func step(node *codec.Node, path string) (next *codec.Node, rest string) {
	path = strings.TrimPrefix(path, ".")
	word := path[:strings.IndexAny(path+".", ".[")]
	for i := range node.Children {
		child := &node.Children[i]
		key := child.Key
		if node.Kind == codec.Array {
			key = strconv.Itoa(i)
		}
		if rest, ok := strings.CutPrefix(path, "["+key+"]"); ok {
			return child, rest
		}
		if word != "" && (key == word || strings.EqualFold(separators.Replace(key), word)) {
			return child, path[len(word):]
		}
	}
	return nil, ""
}
