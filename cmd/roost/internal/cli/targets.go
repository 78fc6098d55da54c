package cli

import (
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/roost/roost/proto/apierr"
	"github.com/roost/roost/proto/kinds"
)

// parseKind takes each word that a kind's command has.
func parseKind(word string) (kinds.Kind, error) {
	word = strings.ToLower(word)
	for _, kind := range kinds.All() {
		if word == kind.Plural() || slices.Contains(shortNames[kind], word) {
			return kind, nil
		}
	}
	kind, err := kinds.Parse(word)
	if err != nil {
		return "", errors.New(apierr.From(err).GetMessage())
	}
	return kind, nil
}

// targets reads NAME… for a kind's own command, and otherwise KIND NAME… or KIND/NAME….
func (a *app) targets(kind kinds.Kind, args []string) (refs []kinds.Ref, err error) {
	own := kind != ""
	if !own && len(args) > 0 && !strings.Contains(args[0], "/") {
		if kind, err = parseKind(args[0]); err != nil {
			return nil, err
		}
		args = args[1:]
	}
	for _, name := range args {
		of := kind
		if word, rest, found := strings.Cut(name, "/"); found && !own {
			if of, err = parseKind(word); err != nil {
				return nil, err
			}
			name = rest
		} else if of == "" {
			return nil, fmt.Errorf("%s needs its kind, as in actor/NAME", apierr.Quote(name))
		}
		if err := of.CheckName(name); err != nil {
			return nil, fmt.Errorf("the name %w", err)
		}
		refs = append(refs, of.Ref(a.tenantFor(of), name))
	}
	switch {
	case len(refs) == 0 && own:
		return nil, errors.New("a NAME is required")
	case len(refs) == 0:
		return nil, errors.New("name an object, as KIND NAME or KIND/NAME")
	}
	return refs, nil
}

func targetsUsage(verb string, kind kinds.Kind) string {
	if kind == "" {
		return verb + " KIND/NAME..."
	}
	return verb + " NAME..."
}
