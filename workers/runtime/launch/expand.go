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

// NotYet says which executable a run waits for.
type NotYet struct { //nolint:errname // it reads as what it says
	Message string
}

func (n *NotYet) Error() string { return n.Message }

// dot is what a template can read. It has no methods, which a template could call.
type dot struct {
	Tenant, Name, UID    string
	Labels, Annotations  map[string]string
	Spec                 dotSpec
	Replica              uint64
	CertificateDirectory string
}

type dotSpec struct {
	ExecutablePath, WorkingDirectory string
}

// builtins are the functions of text/template that cannot make a value grow.
var builtins = template.FuncMap{"and": true, "or": true, "not": true, "eq": true, "ne": true, "lt": true, "le": true, "gt": true, "ge": true, "index": true, "len": true}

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
		err = errors.Unwrap(failed.Err) // that of one of our functions, which says it all
	} else if err != nil && goWording.MatchString(err.Error()) {
		err = fmt.Errorf(`%s; write a literal {{ as {{"{{"}}`, goWording.ReplaceAllString(err.Error(), ""))
	}
	if err != nil {
		return "", fmt.Errorf("bad substitution: %w", err)
	}
	return expanded, nil
}

// goWording is what text/template says of its own insides.
var goWording = regexp.MustCompile(`^template: [0-9:]+ (executing "" at )?| in type [\w.]+`)

func (r *Run) execute(text string) (string, error) {
	functions := template.FuncMap{
		"portForServing":    part(r.ports.serve, (*v1.Port).GetPort),
		"addressForServing": part(r.ports.serve, r.listenAddress),
		"portFor":           part(r.peerPort, (*v1.Port).GetPort),
		"addressFor":        part(r.peerPort, (*v1.Port).GetAddress),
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
	var expanded bounded
	metadata, spec := r.order.Metadata, r.order.Spec
	err = compiled.Execute(&expanded, dot{
		Tenant: metadata.GetTenant(), Name: metadata.GetName(), UID: metadata.GetUid(), Labels: metadata.GetLabels(), Annotations: metadata.GetAnnotations(),
		Spec: dotSpec{spec.GetExecutablePath(), spec.GetWorkingDirectory()}, Replica: r.order.Replica, CertificateDirectory: r.certificateDirectory(),
	})
	if err == nil && strings.ContainsRune(expanded.text.String(), 0) {
		err = errors.New("the result holds a NUL character")
	}
	return expanded.text.String(), err
}

func part[T uint32 | string](find func(string) (*v1.Port, error), get func(*v1.Port) T) func(string) (T, error) {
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

type bounded struct{ text strings.Builder }

func (b *bounded) Write(piece []byte) (int, error) {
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
	peer, err := r.order.Peer(name)
	switch state := peer.GetStatus().GetState(); {
	case err != nil:
		return nil, err
	case peer == nil:
		return nil, &NotYet{fmt.Sprintf("waiting for the port of executable %q, which does not exist yet", name)}
	case peer.GetMetadata().GetUid() == r.order.Metadata.GetUid() && state != v1.Executable_RUNNING:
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
