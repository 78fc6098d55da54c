package launch

import (
	"errors"
	"fmt"
	"regexp"
	"strings"
	"text/template"
	"text/template/parse"

	"github.com/roost/roost/proto/apierr"
	"github.com/roost/roost/proto/kinds"
	v1 "github.com/roost/roost/proto/roost/v1"
)

// maxExpandedBytes is Linux's limit on one argument or variable.
const maxExpandedBytes = 128 << 10

// NotYet is the error of a run that cannot be resolved until another executable runs. Its message names that one.
type NotYet struct { //nolint:errname // it reads as what it says
	Message string
}

func (n *NotYet) Error() string { return n.Message }

// templateData is what a template can read. It must have no methods, since a template could call them.
type templateData struct {
	Tenant, Name, UID    string
	Labels, Annotations  map[string]string
	Spec                 templateSpec
	Replica              uint64
	CertificateDirectory string
}

type templateSpec struct {
	ExecutablePath, WorkingDirectory string
}

// builtins are the functions of text/template that cannot make a value grow.
var builtins = template.FuncMap{
	"and": true, "or": true, "not": true, "index": true, "len": true,
	"eq": true, "ne": true, "lt": true, "le": true, "gt": true, "ge": true,
}

// Expand resolves one template.
func (r *Run) Expand(text string) (string, error) {
	if !strings.Contains(text, "{{") {
		return text, nil
	}
	expanded, err := r.execute(text)
	if notYet, waits := errors.AsType[*NotYet](err); waits {
		return "", notYet
	}
	if failed, ok := errors.AsType[template.ExecError](err); ok && errors.Unwrap(failed.Err) != nil {
		err = errors.Unwrap(failed.Err) // the error of a port function needs no position in the template
	} else if err != nil {
		err = withoutGoDetails(err)
	}
	if err != nil {
		return "", fmt.Errorf("bad substitution: %w", err)
	}
	return expanded, nil
}

// goErrorDetails matches the parts of text/template's messages that speak of Go and mean nothing to a user.
var goErrorDetails = regexp.MustCompile(`^template: [0-9:]+ (executing "" at )?| in type [\w.]+`)

// withoutGoDetails rewords an error of text/template for a user, and leaves any other as it is.
func withoutGoDetails(err error) error {
	text := goErrorDetails.ReplaceAllString(err.Error(), "")
	if text == err.Error() {
		return err
	}
	return fmt.Errorf(`%s; write a literal {{ as {{"{{"}}`, text)
}

func (r *Run) execute(text string) (string, error) {
	functions := template.FuncMap{
		"portForServing":    portField(r.ports.serve, (*v1.Port).GetPort),
		"addressForServing": portField(r.ports.serve, r.isolation.listenAddress),
		"portFor":           portField(r.peerPort, (*v1.Port).GetPort),
		"addressFor":        portField(r.peerPort, (*v1.Port).GetAddress),
	}
	trees, err := parse.Parse("", text, "", "", functions, builtins)
	if err != nil {
		return "", err
	}
	if len(trees) != 1 || trees[""] == nil || repeats(trees[""].Root) {
		return "", errors.New("range, define, block and template are not allowed")
	}
	compiled, err := template.New("").Funcs(functions).Option("missingkey=error").AddParseTree("", trees[""])
	if err != nil {
		return "", err
	}
	var expanded boundedText
	metadata, spec := r.input.Metadata, r.input.Spec
	err = compiled.Execute(&expanded, templateData{
		Tenant: metadata.GetTenant(), Name: metadata.GetName(), UID: metadata.GetUid(),
		Labels: metadata.GetLabels(), Annotations: metadata.GetAnnotations(),
		Spec:    templateSpec{spec.GetExecutablePath(), spec.GetWorkingDirectory()},
		Replica: r.input.Replica, CertificateDirectory: r.certificateDirectory(),
	})
	if err == nil && strings.ContainsRune(expanded.text.String(), 0) {
		err = errors.New("the result holds a NUL character")
	}
	return expanded.text.String(), err
}

// portField returns a template function that finds a port by name and gives one of its fields.
func portField[T uint32 | string](find func(string) (*v1.Port, error), get func(*v1.Port) T) func(string) (T, error) {
	return func(name string) (T, error) {
		port, err := find(name)
		return get(port), err
	}
}

// repeats reports whether a template could run for longer than its length allows.
func repeats(list *parse.ListNode) bool {
	if list == nil {
		return false
	}
	for _, node := range list.Nodes {
		var branch parse.BranchNode
		switch n := node.(type) {
		case *parse.RangeNode, *parse.TemplateNode:
			return true
		case *parse.IfNode:
			branch = n.BranchNode
		case *parse.WithNode:
			branch = n.BranchNode
		}
		if repeats(branch.List) || repeats(branch.ElseList) {
			return true
		}
	}
	return false
}

// boundedText refuses to grow to maxExpandedBytes.
type boundedText struct{ text strings.Builder }

func (b *boundedText) Write(piece []byte) (int, error) {
	if b.text.Len()+len(piece) >= maxExpandedBytes {
		return 0, fmt.Errorf("the result is longer than %d bytes", maxExpandedBytes)
	}
	return b.text.Write(piece)
}

// peerPort reads "EXECUTABLE/PORT", or "EXECUTABLE" for that one's main port.
func (r *Run) peerPort(reference string) (*v1.Port, error) {
	name, portName, named := strings.Cut(reference, "/")
	if err := kinds.Executable.CheckName(name); err != nil {
		return nil, fmt.Errorf("%s is not EXECUTABLE or EXECUTABLE/PORT", apierr.Quote(reference))
	}
	peer, err := r.input.Peer(name)
	switch state := peer.GetStatus().GetState(); {
	case err != nil:
		return nil, err
	case peer == nil:
		return nil, &NotYet{fmt.Sprintf("waiting for the port of executable %q, which does not exist yet", name)}
	case peer.GetMetadata().GetUid() == r.input.Metadata.GetUid() && state != v1.Executable_RUNNING:
		return nil, fmt.Errorf("%q is this executable itself; use portForServing or addressForServing", name)
	case state.Ended():
		return nil, &NotYet{fmt.Sprintf("waiting for the port of executable %q, which is %s and must be created again", name, state)}
	case state != v1.Executable_RUNNING:
		return nil, &NotYet{fmt.Sprintf("waiting for the port of executable %q, which is not RUNNING", name)}
	}
	port, err := choosePort(peer.GetStatus().GetPorts(), portName, named)
	if err != nil {
		return nil, fmt.Errorf("executable %q %w", name, err)
	}
	return port, nil
}
