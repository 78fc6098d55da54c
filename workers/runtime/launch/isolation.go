package launch

import (
	"net/netip"
	"os"

	v1 "github.com/roost/roost/proto/roost/v1"
	"github.com/roost/roost/workers/runtime/sandbox"
)

// SelfURLVariable has the URL at which an actor reaches the API about itself.
const SelfURLVariable = "ROOST_SELF_URL"

// An isolation is how a program sees the machine. It decides the paths, addresses and variables that a spec resolves to.
type isolation interface {
	// path is where the program finds a directory of the worker.
	path(Path) string
	// listenAddress is the address that the program must listen on to serve a port.
	listenAddress(*v1.Port) string
	// ownNetwork reports whether the program's port numbers are independent of the worker's.
	ownNetwork() bool
	// ambientEnv is the environment that the program inherits, as NAME=value.
	ambientEnv() []string
	// finalEnv is set last, over anything that the spec says.
	finalEnv(*Input) []*v1.EnvVar
}

// onHost shares the worker's files, network and environment.
type onHost struct{}

func (onHost) path(dir Path) string               { return dir.Host }
func (onHost) listenAddress(port *v1.Port) string { return port.GetAddress() }
func (onHost) ownNetwork() bool                   { return false }
func (onHost) ambientEnv() []string               { return os.Environ() }
func (onHost) finalEnv(input *Input) []*v1.EnvVar { return input.Env }

// inSandbox shares nothing with the worker but its mounts.
type inSandbox struct{}

func (inSandbox) path(dir Path) string { return dir.Inside }

// listenAddress is the wildcard, since nothing outside reaches a sandbox's loopback.
func (inSandbox) listenAddress(*v1.Port) string { return netip.IPv4Unspecified().String() }

func (inSandbox) ownNetwork() bool { return true }

// ambientEnv is empty, since the worker's environment may hold the worker's secrets.
func (inSandbox) ambientEnv() []string { return nil }

// finalEnv has nothing that names the actor, since a sandbox's memory may be restored as another actor.
func (inSandbox) finalEnv(input *Input) []*v1.EnvVar {
	if input.SelfAPI == nil {
		return nil
	}
	return []*v1.EnvVar{{Name: SelfURLVariable, Value: sandbox.SelfURL()}}
}
