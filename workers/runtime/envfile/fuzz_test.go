package envfile

import (
	"reflect"
	"strings"
	"testing"
	"unicode/utf8"
)

var quote = strings.NewReplacer(`\`, `\\`, `"`, `\"`, "$", `\$`, "\n", `\n`, "\r", `\r`)

func FuzzEnvFile(f *testing.F) {
	f.Add("export A=1 # note\nB: \"x\\n${A}\ny\"\nC='$A'\nD=pa$$A\\$A $A\n")
	f.Add("A=größe\u00a0\n\ufeffB=${A}${A}\nC=${B:-x}")
	f.Fuzz(func(t *testing.T, text string) {
		file, err := Parse("f", []byte(text))
		// Without a NUL it is not taken for UTF-16.
		if utf8.ValidString(text) && !strings.ContainsAny(text, "\r\x00") {
			windows, refused := Parse("f", []byte("\ufeff"+strings.ReplaceAll(text, "\n", "\r\n")))
			if (err == nil) != (refused == nil) || !reflect.DeepEqual(windows, file) {
				t.Fatalf("it gives %+v, %v, and as Windows saves it %+v, %v", file, err, windows, refused)
			}
			if quoted, err := Parse("f", []byte(`A="`+quote.Replace(text)+`"`)); len(text) < maxFileBytes && (err != nil || summary(quoted) != "A="+text) {
				t.Fatalf("as a quoted value it gives %+v, %v", quoted, err)
			}
		}
		size := 0
		for _, variable := range file.Variables {
			size += len(variable.Value)
			if !validName.MatchString(variable.Name) || !utf8.ValidString(variable.Value) || strings.ContainsRune(variable.Value, 0) || size > len(text)+maxFileBytes {
				t.Fatalf("no program can be given %.200q=%.200q, after %d bytes", variable.Name, variable.Value, size)
			}
		}
	})
}
