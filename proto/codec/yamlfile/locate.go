package yamlfile

import (
	"fmt"
	"regexp"
	"strconv"
	"strings"

	"github.com/roost/roost/proto/codec"
)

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
