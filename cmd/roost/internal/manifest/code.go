package manifest

import (
	"path/filepath"
	"slices"

	"github.com/roost/roost/proto/apierr"
	"github.com/roost/roost/proto/codec"
	"github.com/roost/roost/proto/kinds"
)

// CodePath is the field in which a template names a folder of code. Only manifests have it.
const CodePath = "spec.code.from"

// takeCodeFolder moves CodePath out of a request's body.
func (d *Document) takeCodeFolder(body *codec.Node, faults *apierr.Faults) {
	from := body.Child("spec").Child("code").Child("from")
	if d.Kind != kinds.Template || from == nil {
		return
	}
	if d.CodeFolder = from.Text; from.Text == "" {
		faults.Add(CodePath, "must be the path of a directory")
	} else if !filepath.IsAbs(from.Text) {
		d.CodeFolder = filepath.Join(filepath.Dir(d.File), from.Text)
	}
	// The document keeps its own nodes, for their lines.
	spec := body.Child("spec")
	spec.Children = slices.Clone(spec.Children)
	code, at := spec.Child("code"), slices.IndexFunc(spec.Child("code").Children, func(child codec.Node) bool { return child.Key == "from" })
	if code.Children = slices.Delete(slices.Clone(code.Children), at, at+1); code.Child("digest") != nil {
		faults.Add(CodePath, "cannot be given together with digest")
	}
}
