// Package manifest reads files of {kind, metadata, spec} documents, in YAML or
// JSON, through the decoder that the API uses.
package manifest

import (
	"errors"
	"fmt"
	"io"
	"slices"
	"strings"

	"github.com/roost/roost/proto/apierr"
	"github.com/roost/roost/proto/codec"
	"github.com/roost/roost/proto/codec/yamlfile"
	"github.com/roost/roost/proto/kinds"
	v1 "github.com/roost/roost/proto/roost/v1"
)

const maxFileBytes = 16 << 20

// ErrEmpty is the fault of a file that has only space and comments.
var ErrEmpty = errors.New("holds no documents")

// Document describes one object.
type Document struct {
	Kind kinds.Kind
	// Request is the body of the kind's create or, if only the server makes them, the object.
	Request kinds.Object
	File    string
	// CodeFolder is where a template's CodePath points, if it has that.
	CodeFolder string

	root codec.Node
}

// Read returns a file's documents or, with file, line and field, all of its faults.
func Read(file string, from io.Reader) ([]Document, error) {
	text, err := yamlfile.ReadText(file, from, maxFileBytes)
	if err != nil {
		return nil, err
	}
	roots, err := yamlfile.Parse(text)
	if err != nil {
		return nil, yamlfile.LocateSyntax(file, err)
	}
	if len(roots) == 0 {
		return nil, fmt.Errorf("%s %w", file, ErrEmpty)
	}
	var (
		documents []Document
		faults    []error
	)
	for _, root := range roots {
		for _, item := range objectsOf(root) {
			document := Document{File: file, root: item}
			faults = append(faults, document.Locate(document.decode()))
			documents = append(documents, document)
		}
	}
	if err := errors.Join(faults...); err != nil {
		return nil, err
	}
	return documents, nil
}

// objectsOf takes a list as `list -o yaml` prints it for its items, and drops the keys that only hold anchors.
func objectsOf(root codec.Node) []codec.Node {
	all := len(root.Children)
	root.Children = slices.DeleteFunc(root.Children, func(child codec.Node) bool { return strings.HasPrefix(child.Key, "x-") })
	if all > 0 && len(root.Children) == 0 {
		return nil
	}
	if items, kind := root.Child("items"), root.Child("kind"); items != nil && items.Kind == codec.Array && (kind == nil || kind.Text == "List") {
		return items.Children
	}
	return []codec.Node{root}
}

func (d *Document) decode() error {
	var all, creatable []string
	for _, kind := range kinds.All() {
		if all = append(all, KindName(kind)); kind.CreateType() != nil {
			creatable = append(creatable, KindName(kind))
		}
	}
	given := d.root.Child("kind")
	if given == nil {
		return apierr.Invalid("kind", "is required: one of %s", strings.Join(creatable, ", "))
	}
	word, err := codec.ParseWord(given.Text, all)
	if err != nil {
		_, err = codec.ParseWord(given.Text, creatable)
		return apierr.Invalid("kind", "%v", err)
	}
	d.Kind = kinds.Kind(strings.ToLower(word))
	if d.Request = d.Kind.New(); d.Kind.CreateType() != nil {
		d.Request, _ = d.Kind.CreateType().New().Interface().(kinds.Object)
	}
	var faults apierr.Faults
	body := codec.Node{Kind: codec.Object}
	for i, child := range d.root.Children {
		switch {
		case child.Key == "kind" && given != &d.root.Children[i]:
			faults.Add("kind", "is given twice; put a line of --- between two documents")
			return faults.Err()
		case child.Key != "kind" && child.Key != "status":
			body.Children = append(body.Children, child)
		}
	}
	d.takeCodeFolder(&body, &faults)
	// A secret without a value matches any that exists, so one whose value got lost must not pass for that.
	if value := body.Child("spec").Child("value"); d.Kind == kinds.Secret && value != nil && value.Text == "" && len(value.Children) == 0 {
		faults.Add("spec.value", "is empty; put quotes around a value that starts with # or &, or is null or ~")
	}
	codec.Fill(d.Request, body, &faults)
	return faults.Err()
}

// ServerMade reports whether the document was printed from an object that no user created.
func (d *Document) ServerMade() bool {
	status := d.root.Child("status")
	if status == nil {
		return false
	}
	annotations, pool := d.Request.GetMetadata().GetAnnotations(), d.Request.GetMetadata().GetLabels()[v1.PoolLabel]
	switch request := d.Request.(type) {
	case *v1.CreateExecutableRequest:
		return status.Child("replica") != nil || pool != "" && annotations[v1.ItemAnnotation] != ""
	case *v1.CreateActorRequest:
		return status.Child("golden") != nil || pool != "" && annotations[v1.PoolLabel] == pool
	case *v1.CreateItemRequest:
		return status.Child("dynamic") != nil
	case *v1.CreateTokenRequest:
		return request.GetSpec().GetScope() == v1.TokenSpec_CONSOLE
	}
	return d.Kind.CreateType() == nil
}

// KindName is how a manifest spells a kind.
func KindName(kind kinds.Kind) string { return string(kind.ObjectType().Descriptor().Name()) }
