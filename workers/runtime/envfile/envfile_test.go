package envfile

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"syscall"
	"testing"

	"golang.org/x/text/encoding/unicode"
)

func summary(file File) string {
	var lines []string
	for _, variable := range file.Variables {
		lines = append(lines, variable.Name+"="+variable.Value)
	}
	return strings.Join(lines, "|")
}

func TestValues(t *testing.T) {
	for text, want := range map[string]string{
		"A=1\nB: two words \n\n  # note\nexport C = 3":   "A=1|B=two words|C=3",
		"export=1\nexported=2\nexport\ta.b=3":            "export=1|exported=2|a.b=3",
		"A=a#b\nB=a #b\nC=#fff\nD= # none\nE=":           "A=a#b|B=a|C=#fff|D=|E=",
		"URL=http://h:1/?a=b\nK: a=b":                    "URL=http://h:1/?a=b|K=a=b",
		`A='$B \n "x" #' # note`:                         `A=$B \n "x" #`,
		`A="a\nb \"c\" \\ \$ it's #"#note`:               "A=a\nb \"c\" \\ $ it's #",
		"A=\"one\ntwo\"\nB='x\ny'":                       "A=one\ntwo|B=x\ny",
		`A=C:\new\table` + "\n" + `B="C:\temp"`:          `A=C:\new\table|B=C:\temp`,
		`A=it's "so"`:                                    `A=it's "so"`,
		"H=db\nA=$H:1/${H}x\nB=\"$H\"\nC=\\$H\nD=$Hx":    "H=db|A=db:1/dbx|B=db|C=$H|D=$Hx",
		"A=${LATER}x\nLATER=1\nLATER=2$LATER":            "A=x|LATER=1|LATER=21",
		"W=x\nA=pa$$W\nB=pa$word\nC=pa$WORD\nD=\"end$\"": "W=x|A=pa$$W|B=pa$word|C=pa$WORD|D=end$",
		"A=$2b$12$KIXxPfnK6Q/x.\nB=a${b\nC=$(id)":        "A=$2b$12$KIXxPfnK6Q/x.|B=a${b|C=$(id)",
		`P={{ portForServing "web" }}`:                   `P={{ portForServing "web" }}`,
		"A=größe\u00a0\n\ufeffB=2":                       "A=größe|B=2",
	} {
		utf16, err := unicode.UTF16(unicode.LittleEndian, unicode.UseBOM).NewEncoder().String(strings.ReplaceAll(text, "\n", "\r\n"))
		if err != nil {
			t.Fatal(err)
		}
		for _, saved := range []string{text, text + "\n", "\ufeff" + strings.ReplaceAll(text+"\n", "\n", "\r\n"), strings.ReplaceAll(text, "\n", "\r"), utf16} {
			if file, err := Parse("f", []byte(saved)); err != nil || summary(file) != want {
				t.Errorf("%q gives %q, %v; want %q", saved, summary(file), err, want)
			}
		}
	}
}

func TestFaultsNameTheLineAndNoValue(t *testing.T) {
	doubling := "A0=secret\n"
	for i := range 30 {
		doubling += fmt.Sprintf("A%d=${A%d}${A%d}\n", i+1, i, i)
	}
	for text, want := range map[string]string{
		"A=1\nsecret\n":           "f:2: the line is not NAME=value",
		"A='1\n2'\r\nmy-secret=1": "f:3: the name must be",
		"=secret":                 "f:1: the name must be",
		"\nA=\"secret\nB=1":       "f:2: the value of A opens a quote",
		`A="secret"secret`:        "f:1: the value of A goes on after",
		"A=${B:-secret}":          "f:1: the value of A has a form like",
		"AB=1\nA=sec\x00ret":      "f:2: the value of A holds a NUL",
		"A=1\nB=secret\xe9":       "is not UTF-8 on line 2",
		doubling:                  "f:18: the value of A17 brings",
	} {
		if file, err := Parse("f", []byte(text)); err == nil || !strings.Contains(err.Error(), want) || strings.Contains(err.Error(), "secret") || len(file.Variables) > 0 {
			t.Errorf("%.40q gives %v; want %s", text, err, want)
		}
	}
}

func TestAReferenceToNothingIsPointedOut(t *testing.T) {
	file, err := Parse("f", []byte("A=pa$word\nB=$SECRET\nC=${SECRET}"))
	if got := strings.Join(file.Warnings, "|"); err != nil || len(file.Warnings) != 2 || !strings.HasPrefix(got, "f:2: ") || !strings.Contains(got, "|f:3: ") || strings.Contains(got, "SECRET") {
		t.Errorf("got %q, %v", got, err)
	}
}

func TestOnlySmallRegularFilesAreRead(t *testing.T) {
	dir := t.TempDir()
	pipe, large := filepath.Join(dir, "pipe"), filepath.Join(dir, "large")
	if err := syscall.Mkfifo(pipe, 0o600); err != nil {
		t.Fatal(err)
	}
	if err := os.WriteFile(large, []byte(strings.Repeat("#", maxFileBytes+1)), 0o600); err != nil {
		t.Fatal(err)
	}
	for path, want := range map[string]string{dir: "not a regular file", pipe: "not a regular file", large: "is larger than", dir + "/none": "does not exist"} {
		if _, err := Read(path); err == nil || !strings.Contains(err.Error(), want) || !strings.Contains(err.Error(), path) {
			t.Errorf("%s gives %v", path, err)
		}
	}
}
