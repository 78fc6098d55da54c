package desk

import (
	"cmp"
	"fmt"
	"slices"

	"github.com/roost/roost/projections/views"
	"github.com/roost/roost/proto/apierr"
	"github.com/roost/roost/proto/kinds"
	v1 "github.com/roost/roost/proto/roost/v1"
	"github.com/roost/roost/proto/syntax/quantity"
)

// ImagePull says how the image of a tenant's sandbox is pulled. It is nil for one that the admin has named
// without a pull secret. A published template's image stays its owner's, whoever runs it.
func (d *Desk) ImagePull(tenant string, sandbox *v1.Sandbox) (*v1.ImagePull, error) {
	name := sandbox.GetPullSecret()
	if !sandbox.OwnsImage() {
		return nil, nil
	}
	var (
		owner  *v1.Tenant
		secret *v1.Secret
	)
	err := d.Store.Read(func(s views.State) {
		if owner = s.Tenant(tenant); name != "" {
			secret = s.Secret(tenant, name)
		}
	})
	if err != nil {
		return nil, err
	}
	quota, err := quantity.Bytes(owner.GetSpec().GetQuotas().GetImageBytes())
	if err != nil {
		return nil, err
	}
	pull := &v1.ImagePull{
		Area: owner.GetMetadata().GetUid(), QuotaBytes: cmp.Or(quota, v1.DefaultImageBytes),
		Restricted: sandbox.GetImageByTenant() && !owner.GetSpec().GetTrusted(), Registries: d.TenantRegistries, Secret: name,
	}
	switch {
	case name == "":
	case secret == nil:
		pull.Fault = fmt.Sprintf("%s does not exist; create it first", kinds.Secret.Ref(tenant, name))
	default:
		pull.Credentials, err = d.Keys.Open(secret)
		if apierr.Code(err) == v1.Error_UNAVAILABLE {
			return nil, err
		}
		pull.Fault = apierr.From(err).GetMessage()
	}
	return pull, nil
}

// addImagePull is also for the actor that makes a golden snapshot, since the program gets none of it.
func (c Counter) addImagePull(brief *v1.ActorBrief) error {
	template := brief.GetTemplate()
	owner := template.GetMetadata().GetTenant()
	pull, err := c.ImagePull(owner, template.GetSpec().GetExecutable().GetSandbox())
	if pull == nil {
		return err
	}
	// A published template's pull secret is its owner's, whom a worker that is limited to tenants may not serve.
	var served []string
	if err := c.Store.Read(func(s views.State) { served = s.Worker(c.worker).GetSpec().GetTenantUids() }); err != nil {
		return err
	}
	if pull.GetSecret() != "" && len(served) > 0 && !slices.Contains(served, pull.GetArea()) {
		pull.Credentials = ""
		pull.Fault = fmt.Sprintf("its pull secret is of tenant %q, which the token of worker %q does not cover; run the actor on another worker", owner, c.worker)
	}
	brief.Confidences = cmp.Or(brief.GetConfidences(), &v1.Confidences{})
	brief.Confidences.ImagePull = pull
	return nil
}
