// Package sandboxes reads the fields of a sandbox's spec that have a syntax of their own.
package sandboxes

import (
	"errors"
	"fmt"
	"net/netip"
	"path"
	"regexp"
	"strings"

	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/reflect/protoreflect"

	"github.com/roost/roost/proto/apierr"
	v1 "github.com/roost/roost/proto/roost/v1"
)

// The paths that Roost itself fills in every sandbox.
const (
	DataDir    = "/data"
	VolumesDir = "/volumes"
	CodeDir    = "/code"
	// OwnDir has the files that may change between a checkpoint and its restore.
	OwnDir = "/run/roost"
)

// Source is where an image comes from.
type Source string

// The sources, as the prefixes that name them.
const (
	Registry Source = ""
	Layout   Source = "oci:"
	Tarball  Source = "tar:"
)

// Image is a parsed reference.
type Image struct {
	Source Source
	// Name is a registry's whole reference, or a path.
	Name string
	// Tag chooses among the images of a layout.
	Tag string
}

var registryReference = regexp.MustCompile(`^([a-zA-Z0-9.-]+(:[0-9]+)?/)?[a-z0-9]+([._/-]+[a-z0-9]+)*(:\w[\w.-]{0,127})?(@sha256:[0-9a-f]{64})?$`)

// ParseImage takes "REGISTRY/NAME:TAG@DIGEST" with its usual omissions, "oci:DIRECTORY[:TAG]" and "tar:FILE".
func ParseImage(text string) (Image, error) {
	for _, source := range []Source{Layout, Tarball} {
		rest, found := strings.CutPrefix(text, string(source))
		if !found {
			continue
		}
		image := Image{Source: source, Name: rest}
		if at := strings.LastIndexByte(rest, ':'); source == Layout && at > strings.LastIndexByte(rest, '/') {
			image.Name, image.Tag = rest[:at], rest[at+1:]
		}
		if !path.IsAbs(image.Name) {
			return image, fmt.Errorf("needs an absolute path after %q", source)
		}
		return image, nil
	}
	if !registryReference.MatchString(text) {
		return Image{}, fmt.Errorf("%s is not a reference such as registry.example.com/team/app:v1, oci:DIRECTORY[:TAG] or tar:FILE", apierr.Quote(text))
	}
	return Image{Name: text}, nil
}

// Destination is an entry of outbound.allow: a network or, with a port, one service.
type Destination struct {
	Network netip.Prefix
	Port    uint16
}

// ParseDestination takes "10.1.0.0/16", "10.0.0.5" and "10.0.0.5:5432".
func ParseDestination(text string) (d Destination, _ error) {
	if service, err := netip.ParseAddrPort(text); err == nil && service.Port() != 0 {
		text, d.Port = service.Addr().String(), service.Port()
	}
	network, err := netip.ParsePrefix(text)
	if !strings.Contains(text, "/") {
		network, err = netip.ParsePrefix(text + "/32")
	}
	switch {
	case err != nil || !network.Addr().Is4():
		return d, fmt.Errorf("%s is not an IPv4 network such as 10.1.0.0/16, an address, or a service such as 10.0.0.5:5432", apierr.Quote(text))
	case network.Addr().IsLoopback():
		return d, errors.New("is the sandbox's own loopback; name the worker by another of its addresses, with a port")
	}
	d.Network = network.Masked()
	return d, nil
}

// Within reports whether a clean, absolute path is dir or lies under it.
func Within(name, dir string) bool {
	return name == dir || strings.HasPrefix(name, strings.TrimSuffix(dir, "/")+"/")
}

// WithImages returns each sandbox that names an image, wherever in a message it is.
func WithImages(message proto.Message) (found []*v1.Sandbox) {
	if sandbox, ok := message.(*v1.Sandbox); ok && sandbox.GetImage() != "" {
		return []*v1.Sandbox{sandbox}
	}
	if message == nil {
		return nil
	}
	visit := func(value protoreflect.Value) { found = append(found, WithImages(value.Message().Interface())...) }
	message.ProtoReflect().Range(func(field protoreflect.FieldDescriptor, value protoreflect.Value) bool {
		switch {
		case field.Message() == nil, field.IsMap() && field.MapValue().Message() == nil:
		case field.IsMap():
			value.Map().Range(func(_ protoreflect.MapKey, entry protoreflect.Value) bool {
				visit(entry)
				return true
			})
		case field.IsList():
			for i := range value.List().Len() {
				visit(value.List().Get(i))
			}
		default:
			visit(value)
		}
		return true
	})
	return found
}
