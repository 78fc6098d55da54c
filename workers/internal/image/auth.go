package image

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"os"

	"github.com/docker/cli/cli/config"
	"github.com/google/go-containerregistry/pkg/authn"
	"github.com/google/go-containerregistry/pkg/name"

	"github.com/roost/roost/proto/codec"
)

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
		return nil, fmt.Errorf("--registry-auth: %s is empty or is not JSON, on line %d; JSON has no comments and no comma before a }", f, line)
	}
	file, err := config.LoadFromReader(bytes.NewReader(text))
	if err != nil {
		// Without the cause, which may quote a password.
		return nil, fmt.Errorf(`--registry-auth: %s is not like Docker's config.json: {"auths": {"REGISTRY": {"username": "…", "password": "…"}}}, or "auth" with USER:PASSWORD in base64`, f)
	}
	registry := target.RegistryStr()
	if registry == name.DefaultRegistry {
		registry = authn.DefaultAuthKey
	}
	found, err := file.GetAuthConfig(registry)
	if err != nil {
		return nil, fmt.Errorf("--registry-auth: %w", err)
	}
	credentials := authn.AuthConfig{Username: found.Username, Password: found.Password, IdentityToken: found.IdentityToken, RegistryToken: found.RegistryToken}
	if credentials == (authn.AuthConfig{}) {
		return authn.Anonymous, nil
	}
	return authn.FromConfig(credentials), nil
}
