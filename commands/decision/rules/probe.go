package rules

import (
	"slices"
	"strings"
	"time"

	"golang.org/x/net/http/httpguts"

	"github.com/roost/roost/proto/apierr"
	"github.com/roost/roost/proto/codec"
	v1 "github.com/roost/roost/proto/roost/v1"
)

const (
	maxProbes         = 16
	maxProbeNameBytes = 253
	maxProbeHeaders   = 64
	maxProbeTime      = 24 * time.Hour
)

func checkProbes(path string, probes []*v1.HealthProbe, violations *apierr.Faults) {
	seen := uniqueNames{}
	for item, probe := range items(path, probes, maxProbes, violations) {
		namePath := codec.FieldPath(item, "name")
		if name := probe.GetName(); strings.TrimSpace(name) == "" {
			violations.Add(namePath, "is required")
		} else if name[0] == '_' {
			violations.Add(namePath, "must not start with '_'")
		}
		checkSystemText(namePath, probe.GetName(), maxProbeNameBytes, violations)
		seen.check(namePath, probe.GetName(), violations)
		checkProbeBody(item, probe, violations)
		CheckAnnotations(codec.FieldPath(item, "annotations"), probe.GetAnnotations(), violations)

		schedule := probe.GetSchedule()
		CheckDuration(codec.FieldPath(item, "schedule.interval"), schedule.GetInterval(), time.Millisecond, maxProbeTime, violations)
		CheckDuration(codec.FieldPath(item, "schedule.timeout"), schedule.GetTimeout(), time.Millisecond, maxProbeTime, violations)
		CheckDuration(codec.FieldPath(item, "schedule.initialDelay"), schedule.GetInitialDelay(), 0, maxProbeTime, violations)
	}
}

func checkProbeBody(path string, probe *v1.HealthProbe, violations *apierr.Faults) {
	probeType := probe.EffectiveType()
	stray := func(field string, given bool, own v1.HealthProbe_Type) {
		if given && own != probeType {
			violations.Add(codec.FieldPath(path, field), "does not belong in a probe of type %s", probeType)
		}
	}
	stray("httpProbe", probe.GetHttpProbe() != nil, v1.HealthProbe_HTTP)
	stray("executableProbe", probe.GetExecutableProbe() != nil, v1.HealthProbe_EXECUTABLE)
	stray("tcpProbe", probe.GetTcpProbe() != nil, v1.HealthProbe_TCP)
	switch probeType {
	case v1.HealthProbe_HTTP:
		checkHTTPProbe(codec.FieldPath(path, "httpProbe"), probe.GetHttpProbe(), violations)
	case v1.HealthProbe_EXECUTABLE:
		program := probe.GetExecutableProbe().GetExecutableTemplate()
		checkProbeProgram(codec.FieldPath(path, "executableProbe.executableTemplate"), program, violations)
	case v1.HealthProbe_TCP:
		checkSystemText(codec.FieldPath(path, "tcpProbe.address"), probe.GetTcpProbe().GetAddress(), maxPathBytes, violations)
	default:
		violations.Add(codec.FieldPath(path, "type"), "is required, unless httpProbe, executableProbe or tcpProbe is given")
	}
}

func checkHTTPProbe(path string, probe *v1.HttpProbe, violations *apierr.Faults) {
	url, urlPath := strings.ToLower(probe.GetUrl()), codec.FieldPath(path, "url")
	if url == "" {
		violations.Add(urlPath, "is required")
	}
	if !slices.ContainsFunc([]string{"http://", "https://", "/", "{{"}, func(start string) bool { return strings.HasPrefix(url, start) }) {
		violations.Add(urlPath, "must start with http://, https:// or, for the program's main port, /")
	}
	checkSystemText(urlPath, url, maxPathBytes, violations)
	for item, header := range items(codec.FieldPath(path, "headers"), probe.GetHeaders(), maxProbeHeaders, violations) {
		if !httpguts.ValidHeaderFieldName(header.GetName()) {
			violations.Add(codec.FieldPath(item, "name"), "%s cannot name an HTTP header", apierr.Quote(header.GetName()))
		}
		if !httpguts.ValidHeaderFieldValue(header.GetValue()) {
			violations.Add(codec.FieldPath(item, "value"), "must be one line, without control characters")
		}
	}
}

func checkProbeProgram(path string, spec *v1.ExecutableSpec, violations *apierr.Faults) {
	refuse := func(field string, given bool) {
		if given {
			violations.Add(codec.FieldPath(path, field), "cannot be set in a probe")
		}
	}
	refuse("healthProbes", len(spec.GetHealthProbes()) > 0)
	refuse("terminal", spec.GetTerminal() != nil)
	refuse("workerSelector", spec.GetWorkerSelector() != nil)
	if len(spec.SecretNames()) > 0 {
		violations.Add(codec.FieldPath(path, "env"), "cannot name a secret; a probe inherits those of its program")
	}
	refuse("ports", len(spec.GetPorts()) > 0)
	refuse("executionType", spec.GetExecutionType() == v1.ExecutableSpec_IDE || spec.GetExecutionType() == v1.ExecutableSpec_SANDBOX)
	refuse("fallbackExecutionTypes", len(spec.GetFallbackExecutionTypes()) > 0)
	CheckRecipe(path, spec, violations)
}
