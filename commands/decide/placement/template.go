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
	return fmt.Sprintf("%s is FAILED: %s; mend that, and prepare the template again",
		kinds.RefOf(template), template.GetStatus().GetMessage())
}

// failedTemplate is like FailedTemplate, but lets an actor wake that has state of its own.
func failedTemplate(template *v1.Template, status *v1.ActorStatus) string {
	if status.GetLatestSnapshot() != "" || status.GetUnsavedOn() != "" {
		return ""
	}
	return FailedTemplate(template)
}

// awaitImage refuses an actor whose template's image is not pinned to a digest.
func awaitImage(template *v1.Template) Result {
	ref, status := kinds.RefOf(template), template.GetStatus()
	if status.GetState() == v1.Template_FAILED {
		refusal := fmt.Sprintf("%s has no image: %s; mend that, and prepare the template again", ref, status.GetMessage())
		return Result{Refusal: refusal, Final: true}
	}
	return Result{Refusal: fmt.Sprintf("the image of %s is not pinned yet", ref)}
}
