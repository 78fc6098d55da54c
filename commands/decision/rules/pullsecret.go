package rules

import (
	"github.com/roost/roost/proto/apierr"
	"github.com/roost/roost/proto/kinds"
	v1 "github.com/roost/roost/proto/roost/v1"
	"github.com/roost/roost/proto/syntax/sandboxes"
)

func checkPullSecret(at string, sandbox *v1.Sandbox, faults *apierr.Faults) {
	if sandbox.GetPullSecret() == "" {
		return
	}
	faults.Check(at, kinds.Secret.CheckName(sandbox.GetPullSecret()))
	if image, _ := sandboxes.ParseImage(sandbox.GetImage()); sandbox.GetImage() == "" || image.Source != sandboxes.Registry {
		faults.Add(at, "needs an image from a registry")
	}
}
