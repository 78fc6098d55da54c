package views

import (
	"maps"
	"slices"
	"strings"

	"github.com/roost/roost/proto/kinds"
	v1 "github.com/roost/roost/proto/roost/v1"
)

// secretUserKinds are the kinds whose specs can name a secret.
var secretUserKinds = []kinds.Kind{kinds.Actor, kinds.Template, kinds.Executable, kinds.ReplicaSet, kinds.Pool}

// SecretUsers counts the objects that need a secret to start a program, and returns up to limit of them.
// Another tenant's template is among them while an actor of the secret's tenant uses it.
func (s State) SecretUsers(secret kinds.Ref, limit int) (users []kinds.Ref, count int) {
	key := usesSecret(secret.Tenant, secret.Name)
	for _, kind := range secretUserKinds {
		ofKind := s.Count(kind, key)
		count += ofKind
		if ofKind == 0 || len(users) == limit {
			continue
		}
		for _, entry := range s.IndexHead(kind, key, limit-len(users)) {
			users = append(users, entry.Ref)
		}
	}
	for _, path := range slices.Sorted(maps.Keys(s.CountsByPrefix(kinds.Actor, foreignTemplatesOf(secret.Tenant)))) {
		owner, name, _ := strings.Cut(path, "/")
		if slices.Contains(s.Template(owner, name).GetSpec().GetExecutable().SecretNames(), secret.Name) {
			users, count = append(users, kinds.Template.Ref(owner, name)), count+1
		}
	}
	return users[:min(limit, len(users))], count
}

func usesSecret(tenant, name string) Key { return Key("secret/" + tenant + "/" + name) }

// foreignTemplatesOf, with OWNER/NAME after it, counts a tenant's actors of another tenant's template.
func foreignTemplatesOf(tenant string) Key { return Key("foreign-template/" + tenant + "/") }

func addSecretKeys(keys *Keys, object kinds.Object) {
	tenant := object.GetMetadata().GetTenant()
	for _, name := range neededSecrets(object) {
		key := usesSecret(tenant, name)
		keys.Counted, keys.Ordered = append(keys.Counted, key), append(keys.Ordered, OrderedKey{Key: key})
	}
	actor, isActor := object.(*v1.Actor)
	if !isActor || actor.GetStatus().GetState() == v1.Actor_DELETING {
		return
	}
	// A published template's secrets are looked up in the actor's tenant.
	for _, template := range [...]string{actor.GetSpec().GetTemplate(), actor.CurrentTemplate()} {
		if owner, name := v1.SplitTemplate(tenant, template); owner != tenant {
			keys.Counted = append(keys.Counted, foreignTemplatesOf(tenant)+Key(owner+"/"+name))
		}
	}
}

// neededSecrets is empty for an object that will start no program again.
func neededSecrets(object kinds.Object) []string {
	switch o := object.(type) {
	case *v1.Actor:
		if o.GetStatus().GetState() != v1.Actor_DELETING {
			return o.GetSpec().SecretNames()
		}
	case *v1.Template:
		return secretsOf(o.GetSpec().GetExecutable())
	case *v1.Executable:
		// A replica is replaced from its set's spec, so the set counts for it.
		if status := o.GetStatus(); !status.GetState().Ended() && !status.GetDeleting() && status.GetReplica() == nil {
			return secretsOf(o.GetSpec())
		}
	case *v1.ReplicaSet:
		if o.GetStatus().GetState() != v1.ReplicaSet_DELETING {
			return secretsOf(o.GetSpec().GetTemplate().GetSpec())
		}
	case *v1.Pool:
		// Its cleaner runs while it is being deleted.
		spec := o.GetSpec()
		return secretsOf(spec.GetBuilder().GetExecutable(), spec.GetJanitor().GetExecutable(), spec.GetCleaner().GetExecutable())
	}
	return nil
}

// secretsOf names, once each, the secrets that programs get and those that their images are pulled with.
func secretsOf(specs ...*v1.ExecutableSpec) (names []string) {
	for _, spec := range specs {
		names = append(names, spec.SecretNames()...)
		if name := spec.GetSandbox().GetPullSecret(); name != "" {
			names = append(names, name)
		}
	}
	slices.Sort(names)
	return slices.Compact(names)
}
