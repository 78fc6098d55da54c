package yamlfile

import (
	"bytes"
	"fmt"
	"regexp"
)

var (
	unknownAnchor = regexp.MustCompile(`unknown anchor '(.*)' referenced`)
	// pitfalls are what a person does not see in a line that the parser refuses.
	pitfalls = []struct {
		pattern *regexp.Regexp
		cause   string
	}{
		{regexp.MustCompile(`^ *\t`), "it is indented with a tab; YAML takes only spaces"},
		{regexp.MustCompile("^\\s*```"), "remove the ``` of Markdown"},
		{regexp.MustCompile(`(^\s*-?|:)\x{a0}`), "it has a no-break space, as text from a web page may; type a plain one"},
	}
)

// explain adds the line and the cause to an error of the YAML parser, where it can tell them.
func explain(text []byte, err error) error {
	line, message := splitLine(err)
	if anchor := unknownAnchor.FindStringSubmatch(message); anchor != nil {
		before, _, _ := bytes.Cut(text, []byte("*"+anchor[1]))
		// It is not named, since it may be a password.
		return fmt.Errorf("line %d: unknown anchor; an anchor must come earlier in the same file, and a value that starts with * needs quotes", 1+bytes.Count(before, []byte("\n")))
	}
	// The parser leaves out the number of the first line, and is often one off.
	number := 0
	for content := range bytes.Lines(text) {
		if number++; number > line+1 {
			break
		}
		for _, pitfall := range pitfalls {
			if number >= line-1 && pitfall.pattern.Match(content) {
				return fmt.Errorf("line %d: %s: %s", number, message, pitfall.cause)
			}
		}
	}
	return err
}
