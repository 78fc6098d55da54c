package envfile

import (
	"errors"
	"fmt"
	"regexp"
	"strings"
)

// A backslash before any other character stays, as in a Windows path.
var (
	plainEscapes  = map[byte]byte{'$': '$'}
	quotedEscapes = map[byte]byte{'$': '$', '"': '"', '\\': '\\', 'n': '\n', 'r': '\r'}
)

var (
	bareReference   = regexp.MustCompile(`^\$([A-Z_][A-Z0-9_]*)\b`)
	bracedReference = regexp.MustCompile(`^\$\{([A-Za-z_][A-Za-z0-9_]*)\}`)
	withModifier    = regexp.MustCompile(`^\$\{[A-Za-z_][A-Za-z0-9_]*:?[-=?+]`)
)

// expand resolves escapes, and references to earlier lines of the file.
func (p *parser) expand(text string, line int, escapes map[byte]byte) (string, error) {
	var value strings.Builder
	for text != "" {
		piece, length := text[:1], 1
		switch {
		case len(text) > 1 && text[0] == '\\' && escapes[text[1]] != 0:
			piece, length = string(escapes[text[1]]), 2
		case text[0] == '$' && withModifier.MatchString(text):
			return "", errors.New("has a form like ${NAME:-default}, which is not supported; for plain text use single quotes")
		case text[0] == '$':
			piece, length = p.reference(text, line)
		}
		value.WriteString(piece)
		text = text[length:]
		p.size += len(piece)
		if p.size > maxFileBytes {
			return "", fmt.Errorf("brings the file's values to more than %d bytes", maxFileBytes)
		}
	}
	return value.String(), nil
}

// reference reads what follows a `$`. Unless it is in braces or names an earlier
// line's variable it is plain text, most likely part of a password.
func (p *parser) reference(text string, line int) (piece string, length int) {
	if run := len(text) - len(strings.TrimLeft(text, "$")); run > 1 {
		return text[:run], run
	}
	if match := bracedReference.FindStringSubmatch(text); match != nil {
		value, known := p.values[match[1]]
		if !known {
			p.warn(line, "a ${NAME} is empty, since no earlier line of this file sets it")
		}
		return value, len(match[0])
	}
	if match := bareReference.FindStringSubmatch(text); match != nil {
		if value, known := p.values[match[1]]; known {
			return value, len(match[0])
		}
		p.warn(line, "a $NAME stays as it is, since no earlier line of this file sets it")
	}
	return "$", 1
}

func (p *parser) warn(line int, text string) {
	const maxWarnings = 20
	if len(p.Warnings) < maxWarnings {
		p.Warnings = append(p.Warnings, fmt.Sprintf("%s:%d: %s", p.path, line, text))
	}
}
