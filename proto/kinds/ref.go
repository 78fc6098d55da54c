package kinds

import (
	"fmt"

	"github.com/roost/roost/proto/apierr"
	v1 "github.com/roost/roost/proto/roost/v1"
	"github.com/roost/roost/proto/syntax/names"
)

// Ref names one object. Tenant is empty for a global kind.
type Ref struct {
	Kind   Kind
	Tenant string
	Name   string
}

// Ref names an object of the kind.
func (k Kind) Ref(tenant, name string) Ref {
	return Ref{Kind: k, Tenant: tenant, Name: name}
}

// RefOf names the given object.
func RefOf(object Object) Ref {
	return Of(object).Ref(object.GetMetadata().GetTenant(), object.GetMetadata().GetName())
}

// String reads `actor "acme/a1"` or `tenant "acme"`.
func (r Ref) String() string {
	if r.Tenant == "" {
		return fmt.Sprintf("%s %q", r.Kind, r.Name)
	}
	return fmt.Sprintf("%s %q", r.Kind, r.Tenant+"/"+r.Name)
}

// NotFound is the error for an object that does not exist.
func (r Ref) NotFound() error {
	return apierr.New(v1.Error_NOT_FOUND, "%s does not exist", r)
}

// AlreadyExists is the error for a name that is taken.
func (r Ref) AlreadyExists() error {
	return apierr.New(v1.Error_ALREADY_EXISTS, "%s already exists", r)
}

// CheckTenant reports why an object of the kind cannot be in that tenant, which
// is empty for none.
func (k Kind) CheckTenant(tenant string) error {
	switch {
	case k.Global() && tenant != "":
		return fmt.Errorf("must be \"_\", since a %s belongs to no tenant", k)
	case k.Global():
		return nil
	case tenant == "":
		return fmt.Errorf("is required, since every %s belongs to a tenant", k)
	}
	return names.Check(tenant)
}

// CheckName reports why an object of the kind cannot have that name.
func (k Kind) CheckName(name string) error {
	switch naming := schemas[k].naming; {
	case naming&subdomain != 0:
		return names.CheckSubdomain(name)
	case naming&dotted != 0:
		return names.CheckDotted(name)
	default:
		return names.Check(name)
	}
}

// Counted reads "1 actor" or "3 actors".
func (k Kind) Counted(count int) string {
	if count == 1 {
		return "1 " + string(k)
	}
	return fmt.Sprint(count, " ", k.Plural())
}
