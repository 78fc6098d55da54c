package agent

import (
	"context"
	"errors"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"google.golang.org/protobuf/proto"

	"github.com/roost/roost/proto/kinds"
	v1 "github.com/roost/roost/proto/roost/v1"
	"github.com/roost/roost/proto/syntax/names"
)

// withOwnEnv returns a brief's template, with the actor's variables in the place of its own. They are quoted, so that nothing in them is substituted.
func withOwnEnv(brief *v1.ActorBrief) *v1.Template {
	if len(brief.GetEnv()) == 0 {
		return brief.GetTemplate()
	}
	template := proto.CloneOf(brief.GetTemplate())
	executable := template.GetSpec().GetExecutable()
	executable.Env = executable.EnvWith(brief.GetEnv())
	for _, variable := range executable.GetEnv()[len(executable.GetEnv())-len(brief.GetEnv()):] {
		variable.Value = strings.ReplaceAll(variable.GetValue(), "{{", `{{"{{"}}`)
		if strings.HasPrefix(variable.GetValue(), "$") {
			variable.Value = `{{""}}` + variable.GetValue()
		}
	}
	return template
}

// envFiles are the actor's own variables and its template's secrets, by name.
func envFiles(brief *v1.ActorBrief) map[string]string {
	files := map[string]string{}
	secrets := slices.DeleteFunc(slices.Clone(brief.GetTemplate().GetSpec().GetExecutable().GetEnv()), func(variable *v1.EnvVar) bool {
		return variable.GetSecret() == "" || names.CheckPortableVariable(variable.GetName()) != nil
	})
	for _, variable := range (&v1.ExecutableSpec{Env: secrets}).EnvWith(brief.GetEnv()) {
		if variable.GetSecret() == "" {
			files[variable.GetName()] = variable.GetValue()
		} else if value, known := brief.GetConfidences().GetSecrets()[variable.GetSecret()]; known {
			files[variable.GetName()] = value
		}
	}
	return files
}

func (f folder) env() string { return filepath.Join(f.identity(), "env") }

// writeEnv replaces each file whole, since a program may be reading it. Any user of a sandbox
// can read them, and the folder keeps the worker's other users out.
func (f folder) writeEnv(files map[string]string) error {
	old, missing := os.ReadDir(f.env())
	if missing != nil && len(files) == 0 {
		return nil
	}
	err := errors.Join(os.MkdirAll(f.env(), 0o700), os.Chmod(f.env(), 0o755))
	for _, entry := range old {
		if _, kept := files[entry.Name()]; !kept {
			err = errors.Join(err, os.RemoveAll(filepath.Join(f.env(), entry.Name())))
		}
	}
	draft := filepath.Join(string(f), "env.partial")
	for name, value := range files {
		path := filepath.Join(f.env(), name)
		// One that stays is left alone, since saved memory may have it open.
		if was, unread := os.ReadFile(path); err == nil && (unread != nil || string(was) != value) {
			err = errors.Join(os.WriteFile(draft, []byte(value), 0o600), os.Chmod(draft, 0o644), os.Rename(draft, path))
		}
	}
	return err
}

// refreshEnv comes before a frozen program goes on. One that has no such files is spared the server's answer.
func (t *tender) refreshEnv(ctx context.Context, actor *v1.Actor) error {
	if _, none := os.Stat(t.folder.env()); none != nil && len(actor.GetSpec().GetEnv()) == 0 {
		return nil
	}
	brief, err := t.agent.config.Server.Brief(ctx, kinds.RefOf(actor), t.uid)
	if err != nil || brief.GetConfidences() == nil {
		return err
	}
	return t.folder.writeEnv(envFiles(brief))
}
