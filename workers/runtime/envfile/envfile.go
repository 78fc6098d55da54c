// Package envfile reads dotenv files on a worker. The common libraries do not suit: they name no line in an error,
// refuse a byte-order mark, and cut a password short at a `$`.
package envfile

import (
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"regexp"
	"strings"
	"syscall"

	"github.com/roost/roost/proto/codec"
)

const maxFileBytes = 1 << 20

// Variable is one assignment.
type Variable struct {
	Name, Value string
	Line        int
	// Literal is set if the value was in single quotes.
	Literal bool
}

// File is what a file sets, in order. No warning or error quotes a value, which may be a secret.
type File struct {
	Variables []Variable
	Warnings  []string
}

// Read parses the file at path.
func Read(path string) (File, error) {
	// Not blocking, or a named pipe would hold the run up for good.
	file, err := os.OpenFile(path, os.O_RDONLY|syscall.O_NONBLOCK, 0)
	if errors.Is(err, fs.ErrNotExist) {
		return File{}, fmt.Errorf("the env file %s does not exist", path)
	}
	if err != nil {
		return File{}, fmt.Errorf("the env file cannot be read: %w", err)
	}
	defer func() { _ = file.Close() }() // it was only read
	if info, err := file.Stat(); err != nil || !info.Mode().IsRegular() {
		return File{}, fmt.Errorf("the env file %s is not a regular file", path)
	}
	text, err := io.ReadAll(io.LimitReader(file, maxFileBytes+1))
	if err != nil {
		return File{}, fmt.Errorf("the env file cannot be read: %w", err)
	}
	if len(text) > maxFileBytes {
		return File{}, fmt.Errorf("the env file %s is larger than %d bytes", path, maxFileBytes)
	}
	return Parse(path, text)
}

var lineEnds = strings.NewReplacer("\r\n", "\n", "\r", "\n")

// Parse reads the text of the file at path.
func Parse(path string, text []byte) (File, error) {
	text, err := codec.ToUTF8(text)
	if err != nil {
		return File{}, fmt.Errorf("the env file %s %w", path, err)
	}
	p := parser{path: path, rest: lineEnds.Replace(string(text)), line: 1, values: map[string]string{}}
	for p.rest != "" {
		line := p.line
		if err := p.statement(); err != nil {
			return File{}, fmt.Errorf("%s:%d: %w", path, line, err)
		}
	}
	return p.File, nil
}

type parser struct {
	File
	path, rest string
	line       int
	values     map[string]string
	// size is that of all values, which references could otherwise double on every line.
	size int
}

// blanks has a byte-order mark, which joining two files leaves, and the no-break space of web pages.
const blanks = " \t\f\v\ufeff\u00a0"

var (
	assignment = regexp.MustCompile(`^(?:export[` + blanks + `]+)?([^=:\n` + blanks + `]*)[` + blanks + `]*[=:]`)
	validName  = regexp.MustCompile(`^[A-Za-z0-9_.]+$`)
	comment    = regexp.MustCompile(`[` + blanks + `]#`)
)

func (p *parser) statement() error {
	p.rest = strings.TrimLeft(p.rest, blanks)
	if p.rest == "" || p.rest[0] == '\n' || p.rest[0] == '#' {
		p.restOfLine()
		return nil
	}
	match := assignment.FindStringSubmatch(p.rest)
	if match == nil {
		return errors.New("the line is not NAME=value; put a value of several lines in quotes")
	}
	variable := Variable{Name: match[1], Line: p.line}
	if !validName.MatchString(variable.Name) {
		return errors.New("the name must be letters, digits, '_' and '.'")
	}
	p.rest = p.rest[len(match[0]):]
	variable.Literal = strings.HasPrefix(strings.TrimLeft(p.rest, blanks), "'")
	var err error
	if variable.Value, err = p.value(); err != nil {
		return fmt.Errorf("the value of %s %w", variable.Name, err)
	}
	if strings.ContainsRune(variable.Value, 0) {
		return fmt.Errorf("the value of %s holds a NUL character", variable.Name)
	}
	p.Variables, p.values[variable.Name] = append(p.Variables, variable), variable.Value
	return nil
}

func (p *parser) restOfLine() (text string) {
	text, p.rest, _ = strings.Cut(p.rest, "\n")
	p.line++
	return text
}

func (p *parser) value() (string, error) {
	line, quoted := p.line, strings.TrimLeft(p.rest, blanks)
	if quoted == "" || quoted[0] != '"' && quoted[0] != '\'' {
		text := comment.Split(p.restOfLine(), 2)[0]
		return p.expand(strings.Trim(text, blanks), line, plainEscapes)
	}
	end := closingQuote(quoted)
	if end < 0 {
		return "", errors.New("opens a quote that is never closed")
	}
	text := quoted[1:end]
	p.rest, p.line = quoted[end+1:], p.line+strings.Count(text, "\n")
	if after := strings.TrimLeft(p.restOfLine(), blanks); after != "" && after[0] != '#' {
		return "", errors.New(`goes on after its closing quote; use the other kind of quote around it, or \" inside double quotes`)
	}
	if quoted[0] == '\'' {
		return text, nil
	}
	return p.expand(text, line, quotedEscapes)
}

func closingQuote(quoted string) int {
	for i := 1; i < len(quoted); i++ {
		if quoted[i] == quoted[0] {
			return i
		}
		if quoted[i] == '\\' && quoted[0] == '"' {
			i++
		}
	}
	return -1
}
