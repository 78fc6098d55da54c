package manifest

import (
	"errors"
	"fmt"

	"github.com/roost/roost/proto/apierr"
	"github.com/roost/roost/proto/codec/yamlfile"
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
func (d *Document) Place(path string) string {
	return yamlfile.Place(d.File, yamlfile.LineOf(&d.root, path))
}
