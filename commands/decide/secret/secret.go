// Package secret decides the commands of secrets. No decision sees a value: it is encrypted before its command is queued.
package secret

import (
	"fmt"
	"strings"

	"google.golang.org/protobuf/proto"

	"github.com/roost/roost/commands/decision"
	"github.com/roost/roost/commands/decision/rules"
	"github.com/roost/roost/projections/views"
	"github.com/roost/roost/proto/apierr"
	"github.com/roost/roost/proto/kinds"
	v1 "github.com/roost/roost/proto/roost/v1"
	"github.com/roost/roost/proto/subjects"
)

// MaxValueBytes is well below the largest variable that Linux accepts.
const MaxValueBytes = 64 << 10

// Seal encrypts a value. The same input gives the same result, so that a retried command is recognized. For a tenant that
// does not exist it returns nil.
type Seal func(secret kinds.Ref, value string) (*v1.SealedValue, error)

// Verbs returns the commands of secrets.
func Verbs(seal Seal) []decision.Verb {
	return []decision.Verb{
		decision.Rules[*v1.CreateSecretRequest]{
			Validate: validate[*v1.CreateSecretRequest], Decide: create,
			Conceal: func(ref kinds.Ref, request *v1.CreateSecretRequest) (err error) {
				request.Sealed, err = seal(ref, request.GetSpec().GetValue())
				request.Spec = nil
				return err
			},
		}.Named(subjects.Create),
		decision.Rules[*v1.UpdateSecretRequest]{
			Validate: validate[*v1.UpdateSecretRequest], Decide: update,
			Conceal: func(ref kinds.Ref, request *v1.UpdateSecretRequest) (err error) {
				request.Sealed, err = seal(ref, request.GetSpec().GetValue())
				request.Spec = nil
				return err
			},
		}.Named(subjects.Update),
		decision.Rules[*v1.DeleteSecretRequest]{Decide: remove}.Named(subjects.Delete),
	}
}

func validate[R interface{ GetSpec() *v1.SecretSpec }](request R, violations *apierr.Faults) {
	switch value := request.GetSpec().GetValue(); {
	case value == "":
		violations.Add("spec.value", "is required; no query returns it")
	case len(value) > MaxValueBytes:
		violations.Add("spec.value", "is %d bytes long; the limit is %d", len(value), MaxValueBytes)
	case strings.ContainsRune(value, 0):
		violations.Add("spec.value", "must not hold a NUL character, which no variable can; encode it, as with base64")
	}
}

func checkTenant(state views.State, name string, sealed *v1.SealedValue) error {
	tenant := state.Tenant(name)
	if err := rules.RequireInService(name, tenant); err != nil || sealed.GetTenantUid() == tenant.GetMetadata().GetUid() {
		return err
	}
	return apierr.New(v1.Error_ABORTED, "%s has only just been created; send the secret again", kinds.RefOf(tenant))
}

func create(state views.State, stamp decision.Stamp, request *v1.CreateSecretRequest) (decision.Outcome, error) {
	ref, metadata := stamp.Ref, request.GetMetadata()
	if err := checkTenant(state, ref.Tenant, request.GetSealed()); err != nil {
		return decision.Outcome{}, err
	}
	if state.Secret(ref.Tenant, ref.Name) != nil {
		return decision.Outcome{}, ref.AlreadyExists()
	}
	return stamp.Record(&v1.SecretCreated{
		Labels:      metadata.GetLabels(),
		Annotations: metadata.GetAnnotations(),
		Sealed:      request.GetSealed(),
	}), nil
}

func update(state views.State, stamp decision.Stamp, request *v1.UpdateSecretRequest) (decision.Outcome, error) {
	secret := state.Secret(stamp.Ref.Tenant, stamp.Ref.Name)
	if secret == nil {
		return decision.Outcome{}, stamp.Ref.NotFound()
	}
	metadata, err := rules.Revised(stamp.Ref, secret.GetMetadata(), request.GetMetadata())
	if err == nil {
		err = checkTenant(state, stamp.Ref.Tenant, request.GetSealed())
	}
	if err != nil || proto.Equal(secret.GetSealed(), request.GetSealed()) && rules.SameMetadata(metadata, secret.GetMetadata()) {
		return decision.Outcome{}, err
	}
	return stamp.Record(&v1.SecretUpdated{
		Labels:      metadata.GetLabels(),
		Annotations: metadata.GetAnnotations(),
		Sealed:      request.GetSealed(),
	}), nil
}

func remove(state views.State, stamp decision.Stamp, request *v1.DeleteSecretRequest) (decision.Outcome, error) {
	if state.Secret(stamp.Ref.Tenant, stamp.Ref.Name) == nil {
		return decision.Outcome{}, stamp.Ref.NotFound()
	}
	if request.GetForce() {
		return stamp.Record(&v1.SecretDeleted{}), nil
	}
	return stamp.Record(&v1.SecretDeleted{}), requireUnused(state, stamp.Ref)
}

func requireUnused(state views.State, secret kinds.Ref) error {
	const maxNamed = 5
	users, count := state.SecretUsers(secret, maxNamed)
	if count == 0 {
		return nil
	}
	named := make([]string, len(users))
	for i, user := range users {
		named[i] = user.String()
	}
	list := strings.Join(named, ", ")
	if count > len(users) {
		list += fmt.Sprintf(" and %d more", count-len(users))
	}
	return apierr.Precondition("%s is in use by %s; change or delete what names it first, or delete it with `force`", secret, list)
}
