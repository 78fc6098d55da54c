package bundle

import (
	"errors"
	"fmt"
	"regexp"
	"strings"
)

// errMatchesNothing is for a glob that git accepts and never matches, such as one with an unclosed bracket.
var errMatchesNothing = errors.New("the pattern matches nothing")

// posixClasses are git's, which cover only ASCII. Each is pairs of a first and a last byte.
var posixClasses = map[string]string{
	"alnum": "09AZaz", "alpha": "AZaz", "blank": "\t\t  ", "cntrl": "\x00\x1f\x7f\x7f", "digit": "09", "graph": "!~",
	"lower": "az", "print": " ~", "punct": "!/:@[`{~", "space": "\t\n\r\r  ", "upper": "AZ", "xdigit": "09AFaf",
}

// bytesAsRunes makes each byte a character, since git matches bytes and package regexp matches characters.
func bytesAsRunes(text string) string {
	runes := make([]rune, len(text))
	for i := range len(text) {
		runes[i] = rune(text[i])
	}
	return string(runes)
}

func quoteByte(b byte) string { return fmt.Sprintf(`\x%02x`, b) }

// compileGlob translates one of git's globs. The result matches a path that has been through bytesAsRunes.
func compileGlob(glob string) (*regexp.Regexp, error) {
	var expression strings.Builder
	// Git takes the text before the first wildcard off, so a "**" right after that text is at a start too.
	firstWildcard := strings.IndexAny(glob, `*?[\`)
	for rest := glob; rest != ""; {
		var (
			part string
			err  error
		)
		switch at := len(glob) - len(rest); rest[0] {
		case '*':
			part, rest = translateStars(rest, at == firstWildcard || glob[at-1] == '/')
		case '?':
			part, rest = "[^/]", rest[1:]
		case '[':
			part, rest, err = translateBrackets(rest[1:])
		default:
			var literal byte
			literal, rest, err = cutByte(rest)
			part = quoteByte(literal)
		}
		if err != nil {
			return nil, err
		}
		expression.WriteString(part)
	}
	return regexp.Compile(`(?s)^` + expression.String() + `$`)
}

// cutByte takes one byte, which may be escaped, off the start of a glob.
func cutByte(glob string) (first byte, rest string, _ error) {
	glob = strings.TrimPrefix(glob, `\`)
	if glob == "" {
		return 0, "", errMatchesNothing
	}
	return glob[0], glob[1:], nil
}

// translateStars lets two or more stars cross directories if they are a whole element of the path.
func translateStars(glob string, startsElement bool) (expression, rest string) {
	rest = strings.TrimLeft(glob, "*")
	switch {
	case !startsElement || len(glob)-len(rest) == 1:
	case strings.HasPrefix(rest, "/"):
		return "(?:.*/)?", rest[1:]
	case rest == "" || strings.HasPrefix(rest, `\/`):
		return ".*", rest
	}
	return "[^/]*", rest
}

// byteSet is the members of a bracket expression.
type byteSet [256]bool

func (s *byteSet) addRange(first, last byte) {
	for b := int(first); b <= int(last); b++ {
		s[b] = true
	}
}

// translateBrackets takes what follows a "[". A "]" that comes first is a member, and no set matches a slash.
func translateBrackets(glob string) (expression, rest string, err error) {
	negated := strings.HasPrefix(glob, "!") || strings.HasPrefix(glob, "^")
	if negated {
		glob = glob[1:]
	}
	var set byteSet
	for first := true; first || !strings.HasPrefix(glob, "]"); first = false {
		glob, err = set.addMember(glob)
		if err != nil {
			return "", "", err
		}
	}
	var members strings.Builder
	for b, isMember := range set {
		if isMember != negated && b != '/' {
			members.WriteString(quoteByte(byte(b)))
		}
	}
	if members.Len() == 0 {
		return "", "", errMatchesNothing
	}
	return "[" + members.String() + "]", glob[1:], nil
}

var posixClass = regexp.MustCompile(`^\[:([^\]]*):\]`)

// addMember takes a class, a range or one byte off the start of a glob. A backward range holds its first byte.
func (s *byteSet) addMember(glob string) (rest string, _ error) {
	if class := posixClass.FindStringSubmatch(glob); class != nil {
		ranges, known := posixClasses[class[1]]
		if !known {
			return "", errMatchesNothing
		}
		for i := 0; i < len(ranges); i += 2 {
			s.addRange(ranges[i], ranges[i+1])
		}
		return glob[len(class[0]):], nil
	}
	first, rest, err := cutByte(glob)
	s[first] = true
	if !strings.HasPrefix(rest, "-") || strings.HasPrefix(rest, "-]") {
		return rest, err
	}
	last, rest, err := cutByte(rest[1:])
	s.addRange(first, last)
	return rest, err
}
