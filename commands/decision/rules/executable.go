package rules

import (
	"cmp"
	"iter"
	"math"
	"strings"
	"time"

	"github.com/roost/roost/proto/apierr"
	"github.com/roost/roost/proto/codec"
	"github.com/roost/roost/proto/kinds"
	v1 "github.com/roost/roost/proto/roost/v1"
	"github.com/roost/roost/proto/syntax/names"
)

const (
	maxPathBytes       = 4096
	maxArgs            = 1024
	maxEnv             = 1024
	maxEnvFiles        = 32
	maxCertificates    = 512
	maxSocketPathBytes = 107
	// maxValueBytes is Linux's limit on one argument or variable.
	maxValueBytes = 128<<10 - 1
)

// CheckRecipe checks a spec from which many runs are made.
func CheckRecipe(path string, spec *v1.ExecutableSpec, faults *apierr.Faults) {
	CheckExecutable(path, spec, faults)
	if spec.GetStop() {
		faults.Add(codec.FieldPath(path, "stop"), "must be false; only an executable's own spec can ask for a stop")
	}
}

// CheckExecutable checks the spec at path.
func CheckExecutable(path string, spec *v1.ExecutableSpec, faults *apierr.Faults) {
	hasEntryPoint := spec.NeedsSandbox() && spec.GetSandbox().GetImage() != "" && spec.GetExecutablePath() == ""
	if strings.TrimSpace(spec.GetExecutablePath()) == "" && !hasEntryPoint {
		faults.Add(codec.FieldPath(path, "executablePath"), "is required")
	}
	checkSystemText(codec.FieldPath(path, "executablePath"), spec.GetExecutablePath(), maxPathBytes, faults)
	checkSystemText(codec.FieldPath(path, "workingDirectory"), spec.GetWorkingDirectory(), maxPathBytes, faults)

	for item, arg := range items(codec.FieldPath(path, "args"), spec.GetArgs(), maxArgs, faults) {
		checkSystemText(item, arg, maxValueBytes, faults)
	}
	for item, file := range items(codec.FieldPath(path, "envFiles"), spec.GetEnvFiles(), maxEnvFiles, faults) {
		if file == "" {
			faults.Add(item, "must name a file")
		}
		checkSystemText(item, file, maxPathBytes, faults)
	}
	checkEnv(codec.FieldPath(path, "env"), spec.GetEnv(), faults)
	checkFallbacks(codec.FieldPath(path, "fallbackExecutionTypes"), spec, faults)
	checkPorts(codec.FieldPath(path, "ports"), spec.GetPorts(), faults)
	checkProbes(codec.FieldPath(path, "healthProbes"), spec.GetHealthProbes(), faults)
	checkCertificates(codec.FieldPath(path, "pemCertificates"), spec.GetPemCertificates(), faults)
	checkTerminal(codec.FieldPath(path, "terminal"), spec.GetTerminal(), faults)
	checkSandbox(path, spec, faults)
	CheckWorkerSelector(codec.FieldPath(path, "workerSelector"), spec.GetWorkerSelector(), faults)
	CheckDuration(codec.FieldPath(path, "stopGracePeriod"), spec.GetStopGracePeriod(), 0, time.Hour, faults)
}

// items yields each item of a list with its path or, if there are too many, reports only that.
func items[T any](path string, list []T, limit int, faults *apierr.Faults) iter.Seq2[string, T] {
	return func(yield func(string, T) bool) {
		if len(list) > limit {
			faults.Add(path, "has %d items; the limit is %d", len(list), limit)
			return
		}
		for i, item := range list {
			if !yield(codec.IndexPath(path, i), item) {
				return
			}
		}
	}
}

// once notes the names of a list's items, and reports one that comes again.
type once map[string]bool

func (o once) check(path, name string, faults *apierr.Faults) {
	if o[name] {
		faults.Add(path, "%s is given twice", apierr.Quote(name))
	}
	o[name] = true
}

func checkEnv(path string, env []*v1.EnvVar, faults *apierr.Faults) {
	seen := once{}
	for entry, variable := range items(path, env, maxEnv, faults) {
		name := variable.GetName()
		switch namePath := codec.FieldPath(entry, "name"); {
		case name == "":
			faults.Add(namePath, "is required")
		case !names.IsPrintableASCII(name) || strings.Contains(name, "="):
			faults.Add(namePath, "%s must be printable ASCII without '='", apierr.Quote(name))
		case names.IsReservedVariable(name):
			faults.Add(namePath, "%s is reserved, as are all of ROOST_* and DEBUG_SESSION*", apierr.Quote(name))
		default:
			seen.check(namePath, name, faults)
		}
		if secret := variable.GetSecret(); secret != "" && variable.GetValue() != "" {
			faults.Add(codec.FieldPath(entry, "secret"), "cannot be given together with a value")
		} else if secret != "" {
			faults.Check(codec.FieldPath(entry, "secret"), kinds.Secret.CheckName(secret))
		}
		checkSystemText(codec.FieldPath(entry, "value"), name+"="+variable.GetValue(), maxValueBytes, faults)
	}
}

func checkFallbacks(path string, spec *v1.ExecutableSpec, faults *apierr.Faults) {
	primary, seen := cmp.Or(spec.GetExecutionType(), v1.ExecutableSpec_PROCESS), once{}
	for i, fallback := range spec.GetFallbackExecutionTypes() {
		switch item := codec.IndexPath(path, i); fallback {
		case v1.ExecutableSpec_EXECUTION_TYPE_UNSPECIFIED:
			faults.Add(item, "must name an execution type")
		case primary:
			faults.Add(item, "%s is the executionType itself", primary)
		default:
			seen.check(item, fallback.String(), faults)
		}
	}
}

func checkPorts(path string, ports []*v1.Port, faults *apierr.Faults) {
	seen := once{}
	for item, port := range items(path, ports, names.MaxPorts, faults) {
		faults.Check(codec.FieldPath(item, "name"), names.CheckPortName(port.GetName()))
		seen.check(codec.FieldPath(item, "name"), port.GetName(), faults)
		if port.GetPort() > math.MaxUint16 {
			faults.Add(codec.FieldPath(item, "port"), "is %d; it must be from 1 to %d, or 0 for any free one", port.GetPort(), math.MaxUint16)
		}
		faults.Check(codec.FieldPath(item, "address"), names.CheckAddress(port.GetAddress()))
	}
}

func checkCertificates(path string, given *v1.PemCertificates, faults *apierr.Faults) {
	path = codec.FieldPath(path, "certificates")
	if given != nil && len(given.GetCertificates()) == 0 {
		faults.Add(path, "must have at least one certificate")
	}
	seen := once{}
	for item, certificate := range items(path, given.GetCertificates(), maxCertificates, faults) {
		faults.Check(codec.FieldPath(item, "thumbprint"), names.CheckThumbprint(certificate.GetThumbprint()))
		seen.check(codec.FieldPath(item, "thumbprint"), certificate.GetThumbprint(), faults)
		if certificate.GetContents() == "" {
			faults.Add(codec.FieldPath(item, "contents"), "is required")
		}
	}
}

func checkTerminal(path string, terminal *v1.Terminal, faults *apierr.Faults) {
	checkSize := func(field string, size int32) {
		if size < 0 || size > math.MaxInt16 {
			faults.Add(codec.FieldPath(path, field), "is %d; it must be from 0 to %d", size, math.MaxInt16)
		}
	}
	checkSize("cols", terminal.GetCols())
	checkSize("rows", terminal.GetRows())
	if terminal.GetSocketMode() == v1.Terminal_CONNECT && terminal.GetUdsPath() == "" {
		faults.Add(codec.FieldPath(path, "udsPath"), "is required when socketMode is CONNECT")
	}
	checkSystemText(codec.FieldPath(path, "udsPath"), terminal.GetUdsPath(), maxSocketPathBytes, faults)
}

// checkSystemText refuses now what execve would refuse at every start.
func checkSystemText(path, text string, limit int, faults *apierr.Faults) {
	if len(text) > limit {
		faults.Add(path, "is %d bytes long; the limit is %d", len(text), limit)
	}
	if strings.ContainsRune(text, 0) {
		faults.Add(path, "must not hold a NUL character")
	}
}
