package cli

import (
	"strings"

	"github.com/spf13/cobra"
	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/types/known/fieldmaskpb"

	"github.com/roost/roost/proto/codec"
	"github.com/roost/roost/proto/kinds"
	v1 "github.com/roost/roost/proto/roost/v1"
	"github.com/roost/roost/proto/subjects"
)

// scopeFlag is the value of --scope.
type scopeFlag v1.Visibility_Scope

func (f *scopeFlag) String() string { return v1.Visibility_Scope(*f).String() }
func (f *scopeFlag) Type() string   { return "scope" }

func (f *scopeFlag) Set(text string) error {
	word, err := codec.ParseWord(text, []string{v1.Visibility_TENANT.String(), v1.Visibility_PUBLISHED.String()})
	*f = scopeFlag(v1.Visibility_Scope_value[word])
	return err
}

func (f *scopeFlag) bind(cmd *cobra.Command) {
	*f = scopeFlag(v1.Visibility_TENANT)
	cmd.Flags().Var(f, "scope", "who may use it: TENANT, or PUBLISHED for every tenant")
}

func (a *app) tagCommands() []*cobra.Command {
	const kind = kinds.Tag
	var (
		snapshot, actor string
		scope           scopeFlag
	)
	create := a.verbCommand(verb{kind: kind, name: subjects.Create, short: "Name a snapshot, which keeps it and lets clones start from it", request: func(g verbInput) (proto.Message, error) {
		return &v1.CreateTagRequest{Metadata: g.metadata, Actor: actor, Spec: &v1.TagSpec{Snapshot: snapshot, Scope: v1.Visibility_Scope(scope)}}, nil
	}})
	create.Flags().StringVar(&snapshot, "snapshot", "", "the snapshot")
	create.Flags().StringVar(&actor, "actor", "", "or a suspended actor, for its latest")
	create.MarkFlagsOneRequired("snapshot", "actor")
	create.MarkFlagsMutuallyExclusive("snapshot", "actor")
	scope.bind(create)
	update := a.verbCommand(verb{kind: kind, name: subjects.Update, short: "Change a tag's scope", request: func(g verbInput) (proto.Message, error) {
		return &v1.UpdateTagRequest{Name: g.name, Spec: &v1.TagSpec{Scope: v1.Visibility_Scope(scope)}, UpdateMask: &fieldmaskpb.FieldMask{Paths: []string{"spec.scope"}}}, nil
	}})
	scope.bind(update)
	update.MarkFlagsOneRequired("scope")
	return append([]*cobra.Command{create, update}, a.deleteCommands(kind)...)
}

// tagReference reads NAME or TENANT/NAME.
func tagReference(text string) *v1.TagReference {
	if tenant, name, foreign := strings.Cut(text, "/"); foreign {
		return &v1.TagReference{Tenant: tenant, Name: name}
	}
	return &v1.TagReference{Name: text}
}
