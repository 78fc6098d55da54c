package cli

import (
	"context"
	"errors"
	"fmt"
	"regexp"
	"strings"

	"github.com/spf13/cobra"

	"github.com/roost/roost/proto/kinds"
	v1 "github.com/roost/roost/proto/roost/v1"
	"github.com/roost/roost/proto/syntax/names"
)

// maxReported keeps the first fault, which is often the cause of the rest, on the screen.
const maxReported = 30

// hintedError is an error with a line to follow it.
type hintedError struct {
	error
	advice string
}

func (e hintedError) Unwrap() error { return e.error }

// report prints each of the joined errors, and then what to do next.
func (a *app) report(cmd *cobra.Command, err error) {
	advice := a.hintFor(cmd, err)
	if own, ok := err.(hintedError); ok { //nolint:errorlint // one further in is about a part only
		err, advice = own.error, strings.TrimSpace(own.advice+" "+advice)
	}
	faults := flatten(err)
	for _, fault := range faults[:min(len(faults), maxReported)] {
		if errors.Is(fault, context.Canceled) {
			fault = errors.New("interrupted; what the server has accepted goes on")
		}
		a.notice("roost: %s", fault)
	}
	if more := len(faults) - maxReported; more > 0 {
		a.notice("roost: and at least %d more", more)
	}
	a.notice("%s", advice)
}

// flatten undoes errors.Join, but not an error that only wraps several in a text of its own.
func flatten(err error) (all []error) {
	if joined, ok := err.(interface{ Unwrap() []error }); ok && errors.Join(joined.Unwrap()...).Error() == err.Error() {
		for _, part := range joined.Unwrap() {
			all = append(all, flatten(part)...)
		}
		return all
	}
	return []error{err}
}

// hintFor has a next step for the refusals whose messages have none, since they are not written for the CLI.
func (a *app) hintFor(cmd *cobra.Command, err error) string {
	refusal, ok := errors.AsType[*v1.Error](err)
	if !ok {
		return ""
	}
	kind, name := subjectOf(refusal.GetMessage())
	switch code := refusal.GetCode(); {
	case code == v1.Error_UNAUTHENTICATED && a.context != nil:
		return fmt.Sprintf("Check the token of context %q, and ROOST_TOKEN; the admin makes a new one with `roost token create`.", a.contextName)
	case code == v1.Error_UNAUTHENTICATED:
		return "Check ROOST_TOKEN; the admin makes a new one with `roost token create`."
	case code == v1.Error_PERMISSION_DENIED:
		return a.permissionHint(refusal.GetMessage())
	case code == v1.Error_UNAVAILABLE && a.context != nil:
		return fmt.Sprintf("The server is that of context %q; `roost context list` shows the others.", a.contextName)
	case refusal.GetReason() == v1.Error_UNANSWERED && cmd.Flags().Lookup("command-id") != nil:
		return "Run it again with that id in --command-id, and it applies only once."
	case kind == "":
		return ""
	case code == v1.Error_NOT_FOUND:
		return fmt.Sprintf("`roost %s list%s` shows those that exist.", kind, tenantFlag(name))
	case code == v1.Error_ALREADY_EXISTS && kind == kinds.Template:
		return "A template never changes: create one with another name, and move actors to it with `roost actor upgrade`."
	case code == v1.Error_ALREADY_EXISTS:
		return fmt.Sprintf("Choose another name, or see it with %s.", describeLine(kind, name))
	case code == v1.Error_DEADLINE_EXCEEDED, code == v1.Error_ABORTED:
		return describeLine(kind, name) + " shows how it stands."
	}
	return ""
}

var tenantOfScope = regexp.MustCompile(`its scope is .* in tenant "([^"]+)"$`)

func (a *app) permissionHint(message string) string {
	if own := tenantOfScope.FindStringSubmatch(message); own != nil && own[1] != a.tenant {
		return fmt.Sprintf("This ran in tenant %q; name the token's own with -t %s.", a.tenant, own[1])
	}
	return "The admin can make a token that may do more, with `roost token create`."
}

// subjectOf reads the object that a message starts with, as kinds.Ref spells it.
func subjectOf(message string) (kinds.Kind, string) {
	var word, name string
	if _, err := fmt.Sscanf(message, "%s %q", &word, &name); err != nil || names.CheckSubdomain(strings.Replace(name, "/", ".", 1)) != nil {
		return "", ""
	}
	kind, _ := kinds.Parse(word) // then it is empty
	return kind, name
}

func tenantFlag(name string) string {
	if tenant, _, found := strings.Cut(name, "/"); found {
		return " -t " + tenant
	}
	return ""
}

func describeLine(kind kinds.Kind, name string) string {
	return fmt.Sprintf("`roost %s describe %s%s`", kind, name[strings.Index(name, "/")+1:], tenantFlag(name))
}
