package image

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"os"
	"slices"
	"strings"

	"github.com/docker/cli/cli/config"
	"github.com/docker/cli/cli/config/configfile"
	"github.com/docker/cli/cli/config/credentials"
	"github.com/docker/cli/cli/config/types"
	"github.com/google/go-containerregistry/pkg/authn"
	"github.com/google/go-containerregistry/pkg/name"

	"github.com/roost/roost/proto/codec"
	v1 "github.com/roost/roost/proto/roost/v1"
)

// keychain has the operator's credentials only for a pull that is not restricted and has none of its own.
func (s Sources) keychain(pull *v1.ImagePull) authn.Keychain {
	if pull.GetRestricted() || pull.GetSecret() != "" {
		return pullSecret{pull}
	}
	return authFile(s.AuthFile)
}

type pullSecret struct{ pull *v1.ImagePull }

// Resolve implements authn.Keychain. It runs no credential helper that the secret names, and reads no variable.
func (p pullSecret) Resolve(target authn.Resource) (authn.Authenticator, error) {
	text := strings.TrimSpace(strings.TrimPrefix(p.pull.GetCredentials(), "\ufeff"))
	switch user, password, paired := strings.Cut(text, ":"); {
	case p.pull.GetSecret() == "":
		return authn.Anonymous, nil
	case p.pull.GetFault() != "":
		return nil, &refusedError{summary: p.pull.GetFault()}
	case paired && !strings.HasPrefix(text, "{"):
		return &authn.Basic{Username: user, Password: password}, nil
	}
	file, err := config.LoadFromReader(strings.NewReader(text))
	if err != nil || text == "" {
		return nil, &refusedError{summary: fmt.Sprintf("secret %q is neither USER:PASSWORD nor like Docker's config.json", p.pull.GetSecret())}
	}
	return authenticator(entryFor(file, target.RegistryStr())), nil
}

// entryFor finds a registry's credentials. A key may have a scheme or a path, and all of Docker Hub's names are equivalent.
func entryFor(file *configfile.ConfigFile, registry string) types.AuthConfig {
	hosts := []string{registry}
	if hub := []string{name.DefaultRegistry, "docker.io", "registry-1.docker.io"}; slices.Contains(hub, registry) {
		hosts = hub
	}
	for _, key := range slices.Concat(hosts, slices.Sorted(maps.Keys(file.AuthConfigs))) {
		entry := file.AuthConfigs[key]
		if slices.Contains(hosts, credentials.ConvertToHostname(key)) && authenticator(entry) != authn.Anonymous {
			return entry
		}
	}
	return types.AuthConfig{}
}

func authenticator(entry types.AuthConfig) authn.Authenticator {
	found := authn.AuthConfig{
		Username: entry.Username, Password: entry.Password, IdentityToken: entry.IdentityToken, RegistryToken: entry.RegistryToken,
	}
	if found == (authn.AuthConfig{}) {
		return authn.Anonymous
	}
	return authn.FromConfig(found)
}

// authFile is read at each use, so that credentials can change while a worker runs.
type authFile string

// Resolve implements authn.Keychain.
func (f authFile) Resolve(target authn.Resource) (authn.Authenticator, error) {
	if f == "" {
		return authn.DefaultKeychain.Resolve(target)
	}
	text, err := os.ReadFile(string(f))
	if err == nil {
		text, err = codec.ToUTF8(text)
	}
	if err != nil {
		return nil, fmt.Errorf("--registry-auth: %w", err)
	}
	// Docker's reader takes an empty file for one without credentials, and names no line.
	if syntax, ok := errors.AsType[*json.SyntaxError](json.Unmarshal(text, new(json.RawMessage))); ok {
		line := 1 + bytes.Count(text[:max(0, syntax.Offset-1)], []byte("\n"))
		return nil, fmt.Errorf("--registry-auth: %s is empty or is not JSON, on line %d; "+
			"JSON has no comments and no comma before a }", f, line)
	}
	file, err := config.LoadFromReader(bytes.NewReader(text))
	if err != nil {
		// Without the cause, which may quote a password.
		return nil, fmt.Errorf(`--registry-auth: %s is not like Docker's config.json: `+
			`{"auths": {"REGISTRY": {"username": "…", "password": "…"}}}, or "auth" with USER:PASSWORD in base64`, f)
	}
	registry := target.RegistryStr()
	if registry == name.DefaultRegistry {
		registry = authn.DefaultAuthKey
	}
	found, err := file.GetAuthConfig(registry)
	if err != nil {
		return nil, fmt.Errorf("--registry-auth: %w", err)
	}
	if authenticator(found) == authn.Anonymous {
		found = entryFor(file, target.RegistryStr())
	}
	return authenticator(found), nil
}
