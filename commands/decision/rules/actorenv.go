package rules

import (
	"github.com/roost/roost/proto/apierr"
	"github.com/roost/roost/proto/codec"
	v1 "github.com/roost/roost/proto/roost/v1"
	"github.com/roost/roost/proto/syntax/names"
)

// An actor's env is part of each of its changes, so it is kept small.
const (
	maxActorEnv      = 64
	maxActorEnvBytes = 16 << 10
)

// CheckActorEnv checks an actor's own variables.
func CheckActorEnv(path string, env []*v1.EnvVar, faults *apierr.Faults) {
	size := 0
	for item, variable := range items(path, env, maxActorEnv, faults) {
		name := variable.GetName()
		if size += len(name) + len(variable.GetValue()); name == "HOST" || name == "PORT" {
			faults.Add(codec.FieldPath(item, "name"), "%s is reserved: Roost sets HOST and PORT for an actor", apierr.Quote(name))
		} else if name != "" {
			faults.Check(codec.FieldPath(item, "name"), names.CheckPortableVariable(name))
		}
	}
	if size > maxActorEnvBytes {
		faults.Add(path, "holds %d bytes; the limit is %d, so put a large value in a secret", size, maxActorEnvBytes)
	} else if len(env) <= maxActorEnv {
		checkEnv(path, env, faults)
	}
}
