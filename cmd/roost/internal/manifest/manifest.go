// Package manifest reads files of {kind, metadata, spec} documents, in YAML or
// JSON, through the decoder that the doors use.
package manifest

import (
	"errors"
	"fmt"
	"io"
	"slices"
	"strconv"
	"strings"

	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/reflect/protoreflect"
	"google.golang.org/protobuf/types/known/fieldmaskpb"

	"github.com/roost/roost/proto/apierr"
	"github.com/roost/roost/proto/codec"
	"github.com/roost/roost/proto/kinds"
	v1 "github.com/roost/roost/proto/roost/v1"
)

const maxFileBytes = 16 << 20

// Document is one object to create.
type Document struct {
	Kind kinds.Kind
	// Request is the body of the kind's create.
	Request kinds.Object

	file string
	root codec.Node
}

// Read returns a file's documents or, with file, line and field, all of its faults.
func Read(file string, from io.Reader) ([]Document, error) {
	text, err := ReadText(file, from, maxFileBytes)
	if err != nil {
		return nil, err
	}
	roots, err := Parse(text)
	if err != nil {
		return nil, fmt.Errorf("%s: %w", file, err)
	}
	if len(roots) == 0 {
		return nil, fmt.Errorf("%s holds no documents", file)
	}
	documents, faults := make([]Document, len(roots)), make([]error, len(roots))
	for i, root := range roots {
		documents[i] = Document{file: file, root: root}
		faults[i] = documents[i].Locate(documents[i].decode())
	}
	if err := errors.Join(faults...); err != nil {
		return nil, err
	}
	return documents, nil
}

// ReadText returns a file's text as UTF-8, however it was saved.
func ReadText(file string, from io.Reader, limit int) ([]byte, error) {
	text, err := io.ReadAll(io.LimitReader(from, int64(limit)+1))
	if err != nil {
		return nil, err
	}
	if len(text) > limit {
		return nil, fmt.Errorf("%s is larger than the limit of %d bytes", file, limit)
	}
	if text, err = codec.ToUTF8(text); err != nil {
		return nil, fmt.Errorf("%s %w", file, err)
	}
	return text, nil
}

func (d *Document) decode() error {
	var creatable []string
	for _, kind := range kinds.All() {
		if kind.CreateType() != nil {
			creatable = append(creatable, string(kind.ObjectType().Descriptor().Name()))
		}
	}
	at := slices.IndexFunc(d.root.Children, func(child codec.Node) bool { return child.Key == "kind" })
	if d.root.Kind != codec.Object || at < 0 {
		return apierr.Invalid("kind", "is required: one of %s", strings.Join(creatable, ", "))
	}
	word, err := codec.ParseWord(d.root.Children[at].Text, creatable)
	if err != nil {
		return apierr.Invalid("kind", "%v", err)
	}
	d.Kind = kinds.Kind(strings.ToLower(word))
	d.Request, _ = d.Kind.CreateType().New().Interface().(kinds.Object)
	body := d.root
	body.Children = slices.Delete(slices.Clone(body.Children), at, at+1)
	var faults apierr.Faults
	codec.Fill(d.Request, body, &faults)
	return faults.Err()
}

// Matches reports whether an object is already as the document describes it.
func (d *Document) Matches(object kinds.Object) bool {
	return proto.Equal(settable(d.Request, d.Kind), settable(object, d.Kind))
}

// NeedsNewRun reports whether the document's spec differs from a run's in more than `stop`.
func (d *Document) NeedsNewRun(run *v1.Executable) bool {
	wanted, _ := settable(d.Request, d.Kind).(*v1.Executable)
	wanted.Spec.Stop = run.GetSpec().GetStop()
	return !proto.Equal(wanted.GetSpec(), run.GetSpec())
}

// Update is the command that makes an object as the document describes it. The kind
// must have one. A uid or version in the document is no precondition.
func (d *Document) Update(existing kinds.Object) proto.Message {
	wanted, update := settable(d.Request, d.Kind).ProtoReflect(), d.Kind.UpdateType().New()
	fields := update.Descriptor().Fields()
	update.Set(fields.ByName("name"), protoreflect.ValueOfString(d.Request.GetMetadata().GetName()))
	for _, name := range []protoreflect.Name{"metadata", "spec"} {
		update.Set(fields.ByName(name), wanted.Get(wanted.Descriptor().Fields().ByName(name)))
	}
	// The mask has all that differs, so that the server names what cannot change.
	if field := fields.ByName("update_mask"); field != nil {
		mask := &fieldmaskpb.FieldMask{Paths: []string{"metadata.labels", "metadata.annotations"}}
		spec := wanted.Descriptor().Fields().ByName("spec")
		for i := range spec.Message().Fields().Len() {
			if part := spec.Message().Fields().Get(i); !wanted.Get(spec).Message().Get(part).Equal(existing.ProtoReflect().Get(spec).Message().Get(part)) {
				mask.Paths = append(mask.Paths, "spec."+part.JSONName())
			}
		}
		update.Set(field, protoreflect.ValueOfMessage(mask.ProtoReflect()))
	}
	return update.Interface()
}

// settable copies the parts that a caller sets, from an object or from its create.
func settable(from kinds.Object, kind kinds.Kind) proto.Message {
	source, result := from.ProtoReflect(), kind.ObjectType().New()
	fields := result.Descriptor().Fields()
	metadata := &v1.Metadata{Labels: from.GetMetadata().GetLabels(), Annotations: from.GetMetadata().GetAnnotations()}
	proto.Merge(result.Mutable(fields.ByName("metadata")).Message().Interface(), metadata)
	proto.Merge(result.Mutable(fields.ByName("spec")).Message().Interface(), source.Get(source.Descriptor().Fields().ByName("spec")).Message().Interface())
	return result.Interface()
}

// Locate puts the file and line before each faulty field of err, or before err as a whole.
func (d *Document) Locate(err error) error {
	if err == nil {
		return nil
	}
	fields := apierr.From(err).GetFields()
	if len(fields) == 0 {
		return fmt.Errorf("%s: %w", d.place(""), err)
	}
	faults := make([]error, len(fields))
	for i, field := range fields {
		faults[i] = fmt.Errorf("%s: %s: %s", d.place(field.GetPath()), field.GetPath(), field.GetMessage())
	}
	return errors.Join(faults...)
}

func (d *Document) place(path string) string { return Place(d.file, LineOf(&d.root, path)) }

// Place reads "file:line", or "file" if the line is 0.
func Place(file string, line int) string {
	if line == 0 {
		return file
	}
	return file + ":" + strconv.Itoa(line)
}

// LineOf follows a fault's path as far as the node has it.
func LineOf(node *codec.Node, path string) int {
	for next := node; next != nil; next, path = step(node, path) {
		node = next
	}
	return node.Line
}

var separators = strings.NewReplacer("_", "", "-", "")

func step(node *codec.Node, path string) (next *codec.Node, rest string) {
	path = strings.TrimPrefix(path, ".")
	word := path[:strings.IndexAny(path+".", ".[")]
	for i := range node.Children {
		child := &node.Children[i]
		key := child.Key
		if node.Kind == codec.Array {
			key = strconv.Itoa(i)
		}
		if rest, ok := strings.CutPrefix(path, "["+key+"]"); ok {
			return child, rest
		}
		if word != "" && (key == word || strings.EqualFold(separators.Replace(key), word)) {
			return child, path[len(word):]
		}
	}
	return nil, ""
}
