package bundle

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path"
	"slices"
	"strings"

	"github.com/roost/roost/proto/codec"
)

// IgnoreFile is at the top of a folder, and names what to leave out, in the syntax of .gitignore.
const IgnoreFile = ".roostignore"

// alwaysFirst comes before the file's own lines, which can undo it.
var alwaysFirst = []string{".git", "__pycache__/", ".DS_Store", "/" + IgnoreFile}

type pattern struct {
	parts             []string
	keeps, onlyOfDirs bool
}

type patterns []pattern

func readIgnoreFile(name string) (all patterns, _ error) {
	text, err := os.ReadFile(name)
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		return nil, err
	}
	if text, err = codec.ToUTF8(text); err != nil {
		return nil, fmt.Errorf("%s %w", name, err)
	}
	lines := strings.Split(strings.NewReplacer("\r\n", "\n", "\r", "\n").Replace(string(text)), "\n")
	for i, line := range slices.Concat(alwaysFirst, lines) {
		if line = trimEnd(line); line == "" || line[0] == '#' {
			continue
		}
		p, err := parsePattern(line)
		if err != nil {
			return nil, fmt.Errorf("%s:%d: %.200q is not a pattern: a [ is not closed, or it ends in a backslash", name, i+1-len(alwaysFirst), line)
		}
		all = append(all, p)
	}
	return all, nil
}

// trimEnd keeps a space that has a backslash before it.
func trimEnd(line string) string {
	trimmed := strings.TrimRight(line, " \t")
	if strings.HasSuffix(trimmed, `\`) && len(trimmed) < len(line) {
		return line[:len(trimmed)+1]
	}
	return trimmed
}

func parsePattern(line string) (p pattern, err error) {
	line, p.keeps = strings.CutPrefix(line, "!")
	line, p.onlyOfDirs = strings.CutSuffix(line, "/")
	if !strings.Contains(line, "/") {
		line = "**/" + line
	}
	line = strings.TrimPrefix(strings.TrimPrefix(line, "./"), "/")
	p.parts = strings.Split(strings.ReplaceAll(line, "[!", "[^"), "/")
	if last := len(p.parts) - 1; p.parts[last] == "**" {
		p.parts = append(p.parts, "*") // all that is in a directory, and not the directory
	}
	for i := 0; i < len(p.parts) && err == nil; i++ {
		_, err = path.Match(p.parts[i], "")
	}
	return p, err
}

// match goes by the last pattern that fits.
func (all patterns) match(name string, isDir bool) bool {
	parts := strings.Split(name, "/")
	for _, p := range slices.Backward(all) {
		if (isDir || !p.onlyOfDirs) && p.fits(parts) {
			return !p.keeps
		}
	}
	return false
}

func (p pattern) fits(parts []string) bool {
	// reached[i] is set if the pattern so far can stand for the first i parts.
	reached := make([]bool, len(parts)+1)
	reached[0] = true
	for _, glob := range p.parts {
		if glob == "**" {
			for i := range parts {
				reached[i+1] = reached[i+1] || reached[i]
			}
			continue
		}
		for i, part := range slices.Backward(parts) {
			if reached[i+1] = reached[i]; reached[i] {
				reached[i+1], _ = path.Match(glob, part) // it was checked when it was read
			}
		}
		reached[0] = false
	}
	return reached[len(parts)]
}
