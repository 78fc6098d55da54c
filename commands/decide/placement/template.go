package placement

import (
	"fmt"

	"github.com/roost/roost/proto/kinds"
	v1 "github.com/roost/roost/proto/roost/v1"
)

// FailedTemplate returns a refusal if a template's program is known not to start.
func FailedTemplate(template *v1.Template) string {
	if template.GetStatus().GetState() != v1.Template_FAILED {
		return ""
	}
	return fmt.Sprintf("%s is FAILED: %s; mend that, and prepare the template again", kinds.RefOf(template), template.GetStatus().GetMessage())
}

// failedTemplate spares an actor that has state of its own, which may still wake.
func failedTemplate(template *v1.Template, status *v1.ActorStatus) string {
	if status.GetLatestSnapshot() != "" || status.GetUnsavedOn() != "" {
		return ""
	}
	return FailedTemplate(template)
}
