package rules

import (
	"cmp"
	"math"
	"strings"
	"time"

	"github.com/roost/roost/proto/apierr"
	"github.com/roost/roost/proto/codec"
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

// CheckRecipe checks a spec from which many runs are made: that of a template, a replica set, a chore or a probe.
func CheckRecipe(path string, spec *v1.ExecutableSpec, violations *apierr.Faults) {
	CheckExecutable(path, spec, violations)
	if spec.GetStop() {
		violations.Add(codec.FieldPath(path, "stop"), "must be false; only an executable's own spec can ask for a stop")
	}
}

// CheckExecutable checks the spec at path.
func CheckExecutable(path string, spec *v1.ExecutableSpec, violations *apierr.Faults) {
	hasEntryPoint := spec.NeedsSandbox() && spec.GetSandbox().GetImage() != "" && spec.GetExecutablePath() == ""
	if strings.TrimSpace(spec.GetExecutablePath()) == "" && !hasEntryPoint {
		violations.Add(codec.FieldPath(path, "executablePath"), "is required")
	}
	checkSystemText(codec.FieldPath(path, "executablePath"), spec.GetExecutablePath(), maxPathBytes, violations)
	checkSystemText(codec.FieldPath(path, "workingDirectory"), spec.GetWorkingDirectory(), maxPathBytes, violations)

	for item, arg := range items(codec.FieldPath(path, "args"), spec.GetArgs(), maxArgs, violations) {
		checkSystemText(item, arg, maxValueBytes, violations)
	}
	for item, file := range items(codec.FieldPath(path, "envFiles"), spec.GetEnvFiles(), maxEnvFiles, violations) {
		if file == "" {
			violations.Add(item, "must name a file")
		}
		checkSystemText(item, file, maxPathBytes, violations)
	}
	checkEnv(codec.FieldPath(path, "env"), spec.GetEnv(), violations)
	checkFallbacks(codec.FieldPath(path, "fallbackExecutionTypes"), spec, violations)
	checkPorts(codec.FieldPath(path, "ports"), spec.GetPorts(), violations)
	checkProbes(codec.FieldPath(path, "healthProbes"), spec.GetHealthProbes(), violations)
	checkCertificates(codec.FieldPath(path, "pemCertificates"), spec.GetPemCertificates(), violations)
	checkTerminal(codec.FieldPath(path, "terminal"), spec.GetTerminal(), violations)
	checkSandbox(path, spec, violations)
	CheckWorkerSelector(codec.FieldPath(path, "workerSelector"), spec.GetWorkerSelector(), violations)
	CheckDuration(codec.FieldPath(path, "stopGracePeriod"), spec.GetStopGracePeriod(), 0, time.Hour, violations)
}

func checkFallbacks(path string, spec *v1.ExecutableSpec, violations *apierr.Faults) {
	primary, seen := cmp.Or(spec.GetExecutionType(), v1.ExecutableSpec_PROCESS), uniqueNames{}
	for i, fallback := range spec.GetFallbackExecutionTypes() {
		switch item := codec.IndexPath(path, i); fallback {
		case v1.ExecutableSpec_EXECUTION_TYPE_UNSPECIFIED:
			violations.Add(item, "must name an execution type")
		case primary:
			violations.Add(item, "%s is the executionType itself", primary)
		default:
			seen.check(item, fallback.String(), violations)
		}
	}
}

func checkPorts(path string, ports []*v1.Port, violations *apierr.Faults) {
	seen := uniqueNames{}
	for item, port := range items(path, ports, names.MaxPorts, violations) {
		violations.Check(codec.FieldPath(item, "name"), names.CheckPortName(port.GetName()))
		seen.check(codec.FieldPath(item, "name"), port.GetName(), violations)
		if port.GetPort() > math.MaxUint16 {
			violations.Add(codec.FieldPath(item, "port"), "is %d; it must be from 1 to %d, or 0 for any free one",
				port.GetPort(), math.MaxUint16)
		}
		violations.Check(codec.FieldPath(item, "address"), names.CheckAddress(port.GetAddress()))
	}
}

func checkCertificates(path string, given *v1.PemCertificates, violations *apierr.Faults) {
	path = codec.FieldPath(path, "certificates")
	if given != nil && len(given.GetCertificates()) == 0 {
		violations.Add(path, "must have at least one certificate")
	}
	seen := uniqueNames{}
	for item, certificate := range items(path, given.GetCertificates(), maxCertificates, violations) {
		violations.Check(codec.FieldPath(item, "thumbprint"), names.CheckThumbprint(certificate.GetThumbprint()))
		seen.check(codec.FieldPath(item, "thumbprint"), certificate.GetThumbprint(), violations)
		if certificate.GetContents() == "" {
			violations.Add(codec.FieldPath(item, "contents"), "is required")
		}
	}
}

func checkTerminal(path string, terminal *v1.Terminal, violations *apierr.Faults) {
	checkSize := func(field string, size int32) {
		if size < 0 || size > math.MaxInt16 {
			violations.Add(codec.FieldPath(path, field), "is %d; it must be from 0 to %d", size, math.MaxInt16)
		}
	}
	checkSize("cols", terminal.GetCols())
	checkSize("rows", terminal.GetRows())
	if terminal.GetSocketMode() == v1.Terminal_CONNECT && terminal.GetUdsPath() == "" {
		violations.Add(codec.FieldPath(path, "udsPath"), "is required when socketMode is CONNECT")
	}
	checkSystemText(codec.FieldPath(path, "udsPath"), terminal.GetUdsPath(), maxSocketPathBytes, violations)
}
