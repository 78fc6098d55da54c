package cli

import (
	"cmp"
	"errors"
	"fmt"
	"path/filepath"
	"strconv"
	"strings"
	"time"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"
	"google.golang.org/protobuf/types/known/durationpb"

	v1 "github.com/roost/roost/proto/roost/v1"
)

// programFlags describe a program, for every command that takes one after `--`.
type programFlags struct {
	flags                         *pflag.FlagSet
	workingDirectory, healthPath  string
	env, secrets, envFiles, ports []string
	noInherit, terminal, literal  bool
	stopGrace                     time.Duration
	selector                      map[string]string
	sandbox                       sandboxFlags
	// startsHere makes the current directory the default, if the server is on this machine and no worker is chosen.
	startsHere bool
}

func (p *programFlags) bind(cmd *cobra.Command) {
	p.flags = cmd.Flags()
	p.flags.StringArrayVarP(&p.env, "env", "e", nil, "a variable for the program, as NAME=value")
	p.flags.StringArrayVar(&p.secrets, "secret", nil, "a variable that holds a secret, as NAME=SECRET")
	p.flags.StringArrayVar(&p.envFiles, "env-file", nil, "a file of variables, which the worker reads")
	p.flags.BoolVar(&p.noInherit, "no-inherit", false, "leave out the worker's own environment")
	p.flags.StringVar(&p.workingDirectory, "working-directory", "", "where the program starts")
	p.flags.StringArrayVar(&p.ports, "port", nil, "a port that the program serves on, as NAME or NAME=NUMBER")
	p.flags.StringVar(&p.healthPath, "health-path", "", "a path on the program's port that answers 2xx while it is healthy")
	p.flags.StringToStringVar(&p.selector, "worker-selector", nil, "labels that its worker must have, as key=value")
	p.flags.BoolVar(&p.terminal, "terminal", false, "give the program a terminal")
	p.flags.BoolVar(&p.literal, "literal", false, "take {{ in arguments and --env values as plain text")
	p.flags.DurationVar(&p.stopGrace, "stop-grace-period", 0, "time between SIGTERM and SIGKILL, if not the server's default")
	p.sandbox.bind(p.flags)
}

// takeProgram makes a create take a program after its name.
func (p *programFlags) takeProgram(cmd *cobra.Command) {
	p.bind(cmd)
	cmd.Use = "create NAME [flags] -- PROGRAM [ARGS...]"
	cmd.Args = func(cmd *cobra.Command, args []string) error {
		if len(args) == 0 || len(args) == 1 && p.sandbox.image == "" || cmd.ArgsLenAtDash() == 0 || cmd.ArgsLenAtDash() > 1 {
			return errors.New("give a NAME, then -- and the program with its arguments")
		}
		return nil
	}
}

func ifGiven(flags *pflag.FlagSet, name string, duration time.Duration) *durationpb.Duration {
	if !flags.Changed(name) {
		return nil
	}
	return durationpb.New(duration)
}

func (a *app) specOf(p *programFlags, command []string) (*v1.ExecutableSpec, error) {
	spec := &v1.ExecutableSpec{
		WorkingDirectory: p.workingDirectory, EnvFiles: p.envFiles,
		StopGracePeriod: ifGiven(p.flags, "stop-grace-period", p.stopGrace), WorkerSelector: workerSelector(p.selector),
	}
	if p.sandbox.apply(spec); len(command) > 0 {
		spec.ExecutablePath, command = command[0], command[1:]
	}
	for _, arg := range command {
		spec.Args = append(spec.Args, p.text(arg))
	}
	for _, entry := range p.env {
		name, value, ok := strings.Cut(entry, "=")
		if !ok {
			return nil, fmt.Errorf("--env %q is not NAME=value", entry)
		}
		spec.Env = append(spec.Env, &v1.EnvVar{Name: name, Value: p.text(value)})
	}
	for _, entry := range p.secrets {
		name, secret, _ := strings.Cut(entry, "=")
		if secret == "" {
			return nil, errors.New("--secret takes NAME=SECRET, a variable's name and a secret's")
		}
		spec.Env = append(spec.Env, &v1.EnvVar{Name: name, Secret: secret})
	}
	for _, entry := range p.ports {
		name, text, _ := strings.Cut(entry, "=")
		number, err := strconv.ParseUint(cmp.Or(text, "0"), 10, 16)
		if err != nil {
			return nil, fmt.Errorf("--port %q is not NAME or NAME=NUMBER", entry)
		}
		spec.Ports = append(spec.Ports, &v1.Port{Name: name, Port: uint32(number)})
	}
	if p.healthPath != "" {
		spec.HealthProbes = []*v1.HealthProbe{{
			Name: "http", HttpProbe: &v1.HttpProbe{Url: p.healthPath}, Schedule: &v1.ProbeSchedule{Interval: durationpb.New(2 * time.Second)},
		}}
	}
	if p.noInherit {
		spec.AmbientEnvironment = &v1.AmbientEnvironment{Behavior: v1.AmbientEnvironment_DO_NOT_INHERIT}
	}
	if p.terminal {
		size, _ := a.terminalSize()
		spec.Terminal = &v1.Terminal{Cols: int32(size.Width), Rows: int32(size.Height)}
	}
	if endpoints := a.endpoints(); isLoopback(cmp.Or(endpoints.NATSURL, endpoints.HTTPURL)) {
		return spec, p.makeAbsolute(spec)
	}
	return spec, nil
}

func (p *programFlags) text(given string) string {
	if p.literal {
		return strings.ReplaceAll(given, "{{", `{{"{{"}}`)
	}
	return given
}

// makeAbsolute makes relative paths mean here, and not where the worker would start them.
func (p *programFlags) makeAbsolute(spec *v1.ExecutableSpec) (err error) {
	var paths []*string
	// In a sandbox the program's path and its working directory are paths inside it, so they stay as given.
	if !spec.MaySandbox() && strings.Contains(spec.GetExecutablePath(), "/") && spec.GetWorkingDirectory() == "" && !strings.HasPrefix(spec.GetExecutablePath(), "$") {
		paths = append(paths, &spec.ExecutablePath)
	}
	if !spec.MaySandbox() && p.startsHere && len(p.selector) == 0 {
		paths = append(paths, &spec.WorkingDirectory)
	}
	for i := range spec.GetEnvFiles() {
		paths = append(paths, &spec.EnvFiles[i])
	}
	for _, path := range paths {
		if *path, err = filepath.Abs(*path); err != nil {
			return err
		}
	}
	return makeSandboxPathsAbsolute(spec.GetSandbox())
}
