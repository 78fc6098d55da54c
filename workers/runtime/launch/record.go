package launch

import (
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
	"time"

	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/types/known/timestamppb"

	v1 "github.com/roost/roost/proto/roost/v1"
)

// The files in a run's folder, beside its logs. A worker that restarts finds the run by them.
const (
	processFile  = "process.jsonl"
	launchFile   = "launch.pb"
	resolvedFile = "settings"
	unseenFile   = "terminal.out"
)

// These bound how much of the arguments and the environment a launch reports, since the report goes into the event log.
const (
	maxReportedBytes     = 128 << 10
	maxReportedVariables = 2048
)

func (r *Run) file(name string) string { return filepath.Join(r.input.Folder, name) }

// describe returns the record of a launch. It leaves out the values of secret and inherited variables.
func (r *Run) describe(executionType v1.ExecutableSpec_ExecutionType, failures []string) *v1.Launch {
	room := maxReportedBytes
	fit := func(text string) string {
		if len(text) > room {
			return "…"
		}
		room -= len(text)
		return validUTF8(text)
	}
	launch := &v1.Launch{
		ExecutionType:        executionType,
		Time:                 timestamppb.New(time.Now().Truncate(time.Microsecond)),
		Ports:                r.ports.published(r.input.Host),
		CertificateDirectory: validUTF8(r.certificateDirectory()),
	}
	if len(failures) > 0 {
		launch.Message = validUTF8("started as " + executionType.String() + ", after " + strings.Join(failures, "; "))
	}
	for _, arg := range r.resolved.args {
		launch.Args = append(launch.Args, fit(arg))
	}
	all := r.resolved.names()
	for _, name := range all[:min(len(all), maxReportedVariables)] {
		given := r.resolved.env[name]
		reported := &v1.EffectiveEnvVar{Name: fit(name), Inherited: given.inherited, Secret: given.secret}
		if !given.inherited && !given.secret {
			reported.Value = fit(given.value)
		}
		launch.Env = append(launch.Env, reported)
	}
	if r.input.Spec.GetTerminal() == nil {
		launch.StdOutFile, launch.StdErrFile = validUTF8(r.input.Logs.Stdout.Path()), validUTF8(r.input.Logs.Stderr.Path())
	}
	return launch
}

// validUTF8 makes text from the operating system fit for a protobuf string.
func validUTF8(text string) string { return strings.ToValidUTF8(text, "?") }

func (r *Run) saveLaunch() error {
	wire, err := proto.Marshal(r.launch)
	if err != nil {
		return err
	}
	return os.WriteFile(r.file(launchFile), wire, 0o600)
}

// loadLaunch takes a missing or damaged file for an empty launch, since the process's own record may still find the program.
func (r *Run) loadLaunch() error {
	wire, err := os.ReadFile(r.file(launchFile))
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		return err
	}
	r.launch = &v1.Launch{}
	if proto.Unmarshal(wire, r.launch) != nil {
		r.launch.Reset()
	}
	return nil
}

// saveResolved keeps what the programs of probes inherit, since its sources may have changed by the time a worker
// restarts. The file holds the directory and then each variable, with a NUL after each.
func (r *Run) saveResolved() error {
	if !r.hasProbePrograms() {
		return nil
	}
	entries := append([]string{r.resolved.dir}, r.resolved.entries()...)
	return os.WriteFile(r.file(resolvedFile), []byte(strings.Join(entries, "\x00")+"\x00"), 0o600)
}

// loadResolved leaves r.resolved nil if there is no such file.
func (r *Run) loadResolved() {
	text, err := os.ReadFile(r.file(resolvedFile))
	if err != nil {
		return
	}
	entries := strings.Split(strings.TrimSuffix(string(text), "\x00"), "\x00")
	r.resolved = &resolved{dir: entries[0], env: map[string]variable{}}
	for _, entry := range entries[1:] {
		name, value, _ := strings.Cut(entry, "=")
		r.resolved.env[name] = variable{value: value}
	}
}
