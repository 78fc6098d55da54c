package boskosfile

import (
	"bytes"
	"crypto/sha256"
	"encoding/hex"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"time"

	"github.com/roost/roost/commands/boskos"
	"github.com/roost/roost/commands/decide/pool"
	"github.com/roost/roost/proto/codec/yamlfile"
	"github.com/roost/roost/proto/kinds"
)

const maxStateBytes = 256 << 20

// Format is a way to write a server's resources.
type Format string

// The formats.
const (
	// Storage is that of the flag --storage, which Boskos had until 2020.
	Storage Format = "storage"
	// Kubernetes is what `kubectl get resources -o json` prints.
	Kubernetes Format = "kubernetes"
)

// stateFile has Resources or Items, by its format.
type stateFile struct {
	APIVersion string             `json:"apiVersion,omitempty"`
	Kind       string             `json:"kind,omitempty"`
	Items      *[]object          `json:"items,omitempty"`
	Resources  *[]boskos.Resource `json:"Resources,omitempty"`
}

type object struct {
	APIVersion string `json:"apiVersion"`
	Kind       string `json:"kind"`
	Metadata   struct {
		Name string `json:"name"`
	} `json:"metadata"`
	Spec struct {
		Type string `json:"type"`
	} `json:"spec"`
	Status objectStatus `json:"status"`
}

type objectStatus struct {
	State      string          `json:"state"`
	Owner      string          `json:"owner"`
	LastUpdate time.Time       `json:"lastUpdate"`
	UserData   boskos.UserData `json:"userData,omitempty"`
	Expiration *time.Time      `json:"expirationDate,omitempty"`
}

// State is the resources of another server.
type State struct {
	Resources []boskos.Resource
	// Digest stands for the resources, however the file was saved.
	Digest string
}

// ReadState reads either format, and returns all violations of its resources.
func ReadState(path string) (State, error) {
	text, err := readText(path, maxStateBytes)
	if err != nil {
		return State{}, err
	}
	var file stateFile
	if err := json.Unmarshal(text, &file); err != nil {
		return State{}, fmt.Errorf("%s: %w", yamlfile.Place(path, lineOfError(text, err)), err)
	}
	var state State
	switch {
	case file.Resources != nil:
		state.Resources = *file.Resources
	case file.Items != nil:
		for _, o := range *file.Items {
			state.Resources = append(state.Resources, boskos.Resource{
				Name: o.Metadata.Name, Type: o.Spec.Type, State: o.Status.State, Owner: o.Status.Owner,
				LastUpdate: o.Status.LastUpdate, UserData: o.Status.UserData, Expiration: o.Status.Expiration,
			})
		}
	default:
		return State{}, fmt.Errorf(`%s has neither "Resources", as Boskos's storage file has, nor "items", as kubectl prints`, path)
	}
	if err := checkResources(path, state.Resources); err != nil {
		return State{}, err
	}
	digest := sha256.New()
	err = json.NewEncoder(digest).Encode(state.Resources)
	state.Digest = hex.EncodeToString(digest.Sum(nil))
	return state, err
}

func lineOfError(text []byte, err error) int {
	var offset int64
	if syntax, ok := errors.AsType[*json.SyntaxError](err); ok {
		offset = syntax.Offset
	} else if wrong, ok := errors.AsType[*json.UnmarshalTypeError](err); ok {
		offset = wrong.Offset
	} else {
		return 0
	}
	return 1 + bytes.Count(text[:min(offset, int64(len(text)))], []byte("\n"))
}

func checkResources(path string, resources []boskos.Resource) error {
	var found violations
	seen := map[string]bool{}
	for i, resource := range resources {
		refuse := func(format string, args ...any) {
			found.add(0, "resource %d: %s", i+1, fmt.Sprintf(format, args...))
		}
		switch badName, badData := kinds.Item.CheckName(resource.Name), pool.CheckUserData(resource.UserData); {
		case badName != nil:
			refuse("the name %v", badName)
		case seen[resource.Name]:
			refuse("%q is given twice", resource.Name)
		case resource.Type == "":
			refuse("%q has no type", resource.Name)
		case max(len(resource.Type), len(resource.State), len(resource.Owner)) > pool.MaxText:
			refuse("the type, state and owner of %q may have %d bytes each", resource.Name, pool.MaxText)
		case badData != nil:
			refuse("the user data of %q %v", resource.Name, badData)
		}
		seen[resource.Name] = true
	}
	return found.err(path)
}

// WriteState writes resources as ReadState and Boskos read them.
func WriteState(to io.Writer, format Format, resources []boskos.Resource) error {
	resources = append([]boskos.Resource{}, resources...) // an empty list is not null
	file := stateFile{Resources: &resources}
	if format == Kubernetes {
		objects := make([]object, len(resources))
		for i, r := range resources {
			o := &objects[i]
			o.APIVersion, o.Kind, o.Metadata.Name, o.Spec.Type = "boskos.k8s.io/v1", "ResourceObject", r.Name, r.Type
			o.Status = objectStatus{State: r.State, Owner: r.Owner, LastUpdate: r.LastUpdate, UserData: r.UserData, Expiration: r.Expiration}
		}
		file = stateFile{APIVersion: "v1", Kind: "List", Items: &objects}
	}
	encoder := json.NewEncoder(to)
	encoder.SetIndent("", "  ")
	return encoder.Encode(file)
}
