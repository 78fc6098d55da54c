package views

import (
	"google.golang.org/protobuf/proto"

	"github.com/roost/roost/proto/kinds"
	v1 "github.com/roost/roost/proto/roost/v1"
)

// Tags is the fold of tags.
func Tags() Fold { return foldOf(newTag, updateTag, tagKeys) }

// Tag reads one tag.
func (s State) Tag(tenant, name string) *v1.Tag { return get[*v1.Tag](s, kinds.Tag.Ref(tenant, name)) }

func newTag(e *v1.TagCreated) *v1.Tag {
	return &v1.Tag{Metadata: &v1.Metadata{Labels: e.GetLabels(), Annotations: e.GetAnnotations()}, Spec: e.GetSpec()}
}

func updateTag(tag *v1.Tag, event proto.Message) effect {
	switch e := event.(type) {
	case *v1.TagUpdated:
		tag.Metadata.Labels, tag.Metadata.Annotations, tag.Spec = e.GetLabels(), e.GetAnnotations(), e.GetSpec()
		return updated
	case *v1.TagDeleted:
		return deleted
	default:
		return illegal
	}
}

func tagKeys(tag *v1.Tag) Keys {
	tenant := tag.GetMetadata().GetTenant()
	return Keys{Counted: []Key{usesSnapshot(tenant, tag.GetSpec().GetSnapshot())}, Ordered: []OrderedKey{tagEntry(tag)}}
}
