package bundle

import (
	"bytes"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"regexp"
	"slices"
	"strings"

	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"
)

// IgnoreFile is at the top of a folder, and names what to leave out. It is read as git reads .gitignore.
const IgnoreFile = ".roostignore"

// alwaysFirst comes before the file's own lines, which can undo it.
var alwaysFirst = []string{".git", "__pycache__/", ".DS_Store", "/" + IgnoreFile}

type pattern struct {
	glob             *regexp.Regexp
	negated, dirOnly bool
	// anchored patterns match the whole path, and the others its last element.
	anchored bool
}

type patterns []pattern

func readIgnoreFile(name string) (patterns, error) {
	content, err := os.ReadFile(name)
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		return nil, err
	}
	lines, err := splitLines(content)
	if err != nil {
		return nil, fmt.Errorf("%s %w", name, err)
	}
	var all patterns
	for i, line := range slices.Concat(alwaysFirst, lines) {
		if line == "" || line[0] == '#' {
			continue
		}
		p, err := parsePattern(trimTrailingSpaces(line))
		if errors.Is(err, errMatchesNothing) {
			continue
		}
		if err != nil {
			return nil, fmt.Errorf("%s:%d: the pattern is too long", name, i+1-len(alwaysFirst))
		}
		all = append(all, p)
	}
	return all, nil
}

// lineEndingCR is a carriage return that is neither in brackets nor at the end of a file's only line.
var lineEndingCR = regexp.MustCompile(`\r[^\r\]]`)

// splitLines also reads UTF-16, and a file whose lines all end in a carriage return alone. Git finds
// no usable pattern in either, and following it there would ship every file that they name.
func splitLines(content []byte) ([]string, error) {
	content, _, err := transform.Bytes(unicode.BOMOverride(transform.Nop), content)
	if err != nil {
		return nil, err
	}
	if bytes.IndexByte(content, 0) >= 0 {
		return nil, errors.New("has a NUL byte; save it as UTF-8")
	}
	separator := "\n"
	if !bytes.Contains(content, []byte(separator)) && lineEndingCR.Match(content) {
		separator = "\r"
	}
	lines := strings.Split(string(content), separator)
	for i, line := range lines {
		lines[i] = strings.TrimSuffix(line, "\r")
	}
	return lines, nil
}

// trimTrailingSpaces keeps a space that is escaped.
func trimTrailingSpaces(line string) string {
	trimmed := strings.TrimRight(line, " ")
	backslashes := len(trimmed) - len(strings.TrimRight(trimmed, `\`))
	if backslashes%2 == 1 && len(trimmed) < len(line) {
		return trimmed + " "
	}
	return trimmed
}

func parsePattern(line string) (p pattern, err error) {
	line, p.negated = strings.CutPrefix(line, "!")
	line, p.dirOnly = strings.CutSuffix(line, "/")
	p.anchored = strings.Contains(line, "/")
	p.glob, err = compileGlob(strings.TrimPrefix(line, "/"))
	return p, err
}

// match goes by the last pattern that matches.
func (all patterns) match(name string, isDir bool) bool {
	whole := bytesAsRunes(name)
	base := whole[strings.LastIndexByte(whole, '/')+1:]
	for _, p := range slices.Backward(all) {
		subject := base
		if p.anchored {
			subject = whole
		}
		if (isDir || !p.dirOnly) && p.glob.MatchString(subject) {
			return !p.negated
		}
	}
	return false
}
