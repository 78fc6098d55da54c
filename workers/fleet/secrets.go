package fleet

import (
	"cmp"
	"context"
	"fmt"
	"slices"

	"github.com/roost/roost/projections/views"
	"github.com/roost/roost/proto/apierr"
	"github.com/roost/roost/proto/kinds"
	v1 "github.com/roost/roost/proto/roost/v1"
	"github.com/roost/roost/proto/syntax/quantity"
)

// ResolveSecrets returns the secrets and the connection settings for a program of a tenant. One that
// cannot be had is no error: the result then says why the program cannot start.
func (s *Service) ResolveSecrets(tenant string, spec *v1.ExecutableSpec) (*v1.Confidences, error) {
	var owner *v1.Tenant
	wanted, sealed := spec.SecretNames(), map[string]*v1.Secret{}
	err := s.Store.Read(func(state views.State) {
		owner = state.Tenant(tenant)
		for _, name := range wanted {
			sealed[name] = state.Secret(tenant, name)
		}
	})
	if err != nil {
		return nil, err
	}
	settings, obstacle := s.Settings(owner)
	resolved := &v1.Confidences{Settings: settings, Secrets: map[string]string{}}
	for _, name := range wanted {
		if sealed[name] == nil {
			obstacle = cmp.Or(obstacle, fmt.Errorf("%s does not exist; create it first", kinds.Secret.Ref(tenant, name)))
			continue
		}
		value, err := s.Keys.Open(sealed[name])
		switch {
		case apierr.Code(err) == v1.Error_UNAVAILABLE:
			return nil, err
		case err != nil:
			obstacle = cmp.Or(obstacle, err)
		default:
			resolved.Secrets[name] = value
		}
	}
	resolved.Fault = apierr.From(obstacle).GetMessage()
	return resolved, nil
}

// Secrets returns an executable's resolved secrets. They are empty unless that uid is the worker's, and has not ended.
func (w WorkerService) Secrets(_ context.Context, ref kinds.Ref, uid string) (*v1.Confidences, error) {
	var run *v1.Executable
	err := w.Store.Read(func(state views.State) { run = state.Executable(ref.Tenant, ref.Name) })
	status := run.GetStatus()
	if err != nil || run.GetMetadata().GetUid() != uid || status.GetWorker() != w.worker || status.GetState().Ended() {
		return &v1.Confidences{}, err
	}
	resolved, err := w.ResolveSecrets(ref.Tenant, run.GetSpec())
	if err != nil {
		return nil, err
	}
	resolved.ImagePull, err = w.ImagePull(ref.Tenant, run.GetSpec().GetSandbox())
	return resolved, err
}

func (w WorkerService) addSecrets(tenant string, spec *v1.ActorBrief) (err error) {
	env := spec.GetTemplate().GetSpec().GetExecutable().EnvWith(spec.GetEnv())
	spec.Confidences, err = w.ResolveSecrets(tenant, &v1.ExecutableSpec{Env: env})
	if err != nil {
		return err
	}
	return w.addImagePull(spec)
}

// ImagePull says how the image of a tenant's sandbox is pulled. It is nil for one that the admin has named
// without a pull secret. A published template's image stays its owner's, whoever runs it.
func (s *Service) ImagePull(tenant string, sandbox *v1.Sandbox) (*v1.ImagePull, error) {
	name := sandbox.GetPullSecret()
	if !sandbox.OwnsImage() {
		return nil, nil
	}
	var (
		owner  *v1.Tenant
		secret *v1.Secret
	)
	err := s.Store.Read(func(state views.State) {
		owner = state.Tenant(tenant)
		if name != "" {
			secret = state.Secret(tenant, name)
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
		Restricted: sandbox.GetImageByTenant() && !owner.GetSpec().GetTrusted(), Registries: s.TenantRegistries, Secret: name,
	}
	switch {
	case name == "":
	case secret == nil:
		pull.Fault = fmt.Sprintf("%s does not exist; create it first", kinds.Secret.Ref(tenant, name))
	default:
		pull.Credentials, err = s.Keys.Open(secret)
		if apierr.Code(err) == v1.Error_UNAVAILABLE {
			return nil, err
		}
		pull.Fault = apierr.From(err).GetMessage()
	}
	return pull, nil
}

// addImagePull adds the credentials for the template's image. The actor that makes a golden snapshot
// gets them too, though it gets no other secret, since they never reach the program.
func (w WorkerService) addImagePull(spec *v1.ActorBrief) error {
	template := spec.GetTemplate()
	owner := template.GetMetadata().GetTenant()
	pull, err := w.ImagePull(owner, template.GetSpec().GetExecutable().GetSandbox())
	if pull == nil {
		return err
	}
	// A published template's pull secret is its owner's, whom a worker that is limited to tenants may not serve.
	var served []string
	if err := w.Store.Read(func(state views.State) { served = state.Worker(w.worker).GetSpec().GetTenantUids() }); err != nil {
		return err
	}
	if pull.GetSecret() != "" && len(served) > 0 && !slices.Contains(served, pull.GetArea()) {
		pull.Credentials = ""
		pull.Fault = fmt.Sprintf("its pull secret is of tenant %q, which the token of worker %q does not cover; run the actor on another worker",
			owner, w.worker)
	}
	spec.Confidences = cmp.Or(spec.GetConfidences(), &v1.Confidences{})
	spec.Confidences.ImagePull = pull
	return nil
}
