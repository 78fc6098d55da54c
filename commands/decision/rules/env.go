package rules

import (
	"strings"

	"github.com/roost/roost/proto/apierr"
	"github.com/roost/roost/proto/codec"
	"github.com/roost/roost/proto/kinds"
	v1 "github.com/roost/roost/proto/roost/v1"
	"github.com/roost/roost/proto/syntax/names"
)

func checkEnv(path string, env []*v1.EnvVar, violations *apierr.Faults) {
	seen := uniqueNames{}
	for entry, variable := range items(path, env, maxEnv, violations) {
		name := variable.GetName()
		switch namePath := codec.FieldPath(entry, "name"); {
		case name == "":
			violations.Add(namePath, "is required")
		case !names.IsPrintableASCII(name) || strings.Contains(name, "="):
			violations.Add(namePath, "%s must be printable ASCII without '='", apierr.Quote(name))
		case names.IsReservedVariable(name):
			violations.Add(namePath, "%s is reserved, as are all of ROOST_* and DEBUG_SESSION*", apierr.Quote(name))
		default:
			seen.check(namePath, name, violations)
		}
		if secret := variable.GetSecret(); secret != "" && variable.GetValue() != "" {
			violations.Add(codec.FieldPath(entry, "secret"), "cannot be given together with a value")
		} else if secret != "" {
			violations.Check(codec.FieldPath(entry, "secret"), kinds.Secret.CheckName(secret))
		}
		checkSystemText(codec.FieldPath(entry, "value"), name+"="+variable.GetValue(), maxValueBytes, violations)
	}
}

// Every change that is published for an actor repeats its env, so that is kept small.
const (
	maxActorEnv      = 64
	maxActorEnvBytes = 16 << 10
)

// CheckActorEnv checks an actor's own variables.
func CheckActorEnv(path string, env []*v1.EnvVar, violations *apierr.Faults) {
	size := 0
	for item, variable := range items(path, env, maxActorEnv, violations) {
		name := variable.GetName()
		size += len(name) + len(variable.GetValue())
		if name == "HOST" || name == "PORT" {
			violations.Add(codec.FieldPath(item, "name"), "%s is reserved: Roost sets HOST and PORT for an actor", apierr.Quote(name))
		} else if name != "" {
			violations.Check(codec.FieldPath(item, "name"), names.CheckPortableVariable(name))
		}
	}
	if size > maxActorEnvBytes {
		violations.Add(path, "holds %d bytes; the limit is %d, so put a large value in a secret", size, maxActorEnvBytes)
	} else if len(env) <= maxActorEnv {
		checkEnv(path, env, violations)
	}
}
