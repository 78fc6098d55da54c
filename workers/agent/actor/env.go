package actor

import (
	"context"
	"errors"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"google.golang.org/protobuf/proto"

	v1 "github.com/roost/roost/proto/roost/v1"
	"github.com/roost/roost/proto/syntax/names"
)

// withActorEnv returns the launch spec's template, with the actor's variables overriding the template's.
// Their values are escaped, so that nothing in them is substituted.
func withActorEnv(launchSpec *v1.ActorBrief) *v1.Template {
	own := launchSpec.GetEnv()
	if len(own) == 0 {
		return launchSpec.GetTemplate()
	}
	template := proto.CloneOf(launchSpec.GetTemplate())
	executable := template.GetSpec().GetExecutable()
	env := executable.EnvWith(own)
	for _, variable := range env[len(env)-len(own):] {
		variable.Value = strings.ReplaceAll(variable.GetValue(), "{{", `{{"{{"}}`)
		if strings.HasPrefix(variable.GetValue(), "$") {
			variable.Value = `{{""}}` + variable.GetValue()
		}
	}
	executable.Env = env
	return template
}

// envFiles returns the actor's own variables and its template's secrets, by name. The program
// gets them as files too, since memory that is restored or thawed keeps its old environment.
func envFiles(launchSpec *v1.ActorBrief) map[string]string {
	templateEnv := slices.Clone(launchSpec.GetTemplate().GetSpec().GetExecutable().GetEnv())
	secrets := slices.DeleteFunc(templateEnv, func(variable *v1.EnvVar) bool {
		return variable.GetSecret() == "" || names.CheckPortableVariable(variable.GetName()) != nil
	})
	files := map[string]string{}
	for _, variable := range (&v1.ExecutableSpec{Env: secrets}).EnvWith(launchSpec.GetEnv()) {
		if variable.GetSecret() == "" {
			files[variable.GetName()] = variable.GetValue()
		} else if value, known := launchSpec.GetConfidences().GetSecrets()[variable.GetSecret()]; known {
			files[variable.GetName()] = value
		}
	}
	return files
}

func (f folder) env() string { return filepath.Join(f.identity(), "env") }

// writeEnv replaces each file atomically, since a program may be reading it. Every user in
// a sandbox can read the files, and the folder's own mode keeps the worker's other users out.
func (f folder) writeEnv(files map[string]string) error {
	old, listErr := os.ReadDir(f.env())
	if listErr != nil && len(files) == 0 {
		return nil
	}
	err := errors.Join(os.MkdirAll(f.env(), 0o700), os.Chmod(f.env(), 0o755))
	for _, entry := range old {
		if _, kept := files[entry.Name()]; !kept {
			err = errors.Join(err, os.RemoveAll(filepath.Join(f.env(), entry.Name())))
		}
	}
	if err != nil {
		return err
	}
	// The temporary file is outside the directory, so that the program never lists it.
	temporary := f.path("env.partial")
	for name, value := range files {
		path := filepath.Join(f.env(), name)
		if current, err := os.ReadFile(path); err == nil && string(current) == value {
			continue // saved memory may have this very file open
		}
		err := errors.Join(os.WriteFile(temporary, []byte(value), 0o600), os.Chmod(temporary, 0o644), os.Rename(temporary, path))
		if err != nil {
			return err
		}
	}
	return nil
}

// refreshEnv brings the files up to date before a frozen program goes on. For an actor that has none, it does not call the server.
func (r *runner) refreshEnv(ctx context.Context, actor *v1.Actor) error {
	if _, missing := os.Stat(r.folder.env()); missing != nil && len(actor.GetSpec().GetEnv()) == 0 {
		return nil
	}
	launchSpec, err := r.fetchLaunchSpec(ctx, actor)
	if err != nil || launchSpec.GetConfidences() == nil {
		return err
	}
	return r.folder.writeEnv(envFiles(launchSpec))
}
