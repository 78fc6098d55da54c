package views

import (
	"google.golang.org/protobuf/proto"

	"github.com/roost/roost/proto/kinds"
	v1 "github.com/roost/roost/proto/roost/v1"
)

// Secrets is the fold of secrets.
func Secrets() Fold { return foldOf(newSecret, updateSecret, nil) }

// Secret reads one secret.
func (s State) Secret(tenant, name string) *v1.Secret {
	return get[*v1.Secret](s, kinds.Secret.Ref(tenant, name))
}

func newSecret(e *v1.SecretCreated) *v1.Secret {
	return &v1.Secret{Metadata: &v1.Metadata{Labels: e.GetLabels(), Annotations: e.GetAnnotations()}, Sealed: e.GetSealed()}
}

func updateSecret(secret *v1.Secret, event proto.Message) effect {
	switch e := event.(type) {
	case *v1.SecretUpdated:
		secret.Metadata.Labels, secret.Metadata.Annotations, secret.Sealed = e.GetLabels(), e.GetAnnotations(), e.GetSealed()
		return updated
	case *v1.SecretDeleted:
		return deleted
	default:
		return illegal
	}
}
