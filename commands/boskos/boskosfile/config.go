// Package boskosfile reads and writes Boskos's files: its config, its clients' password,
// and the lists of resources by which leases move between servers.
package boskosfile

import (
	"cmp"
	"fmt"
	"maps"
	"os"
	"slices"
	"strings"

	"github.com/roost/roost/commands/decide/pool"
	"github.com/roost/roost/proto/apierr"
	"github.com/roost/roost/proto/codec"
	"github.com/roost/roost/proto/codec/yamlfile"
	"github.com/roost/roost/proto/kinds"
	v1 "github.com/roost/roost/proto/roost/v1"
	"github.com/roost/roost/proto/syntax/names"
)

const (
	maxConfigBytes = 16 << 20
	maxTypes       = 10_000
)

// Config is a valid Boskos config.
type Config struct {
	// Types are in the file's order.
	Types []*Type
	// ByName has the type of each listed name.
	ByName map[string]*Type
}

// Type is all entries of one type.
type Type struct {
	// Pool is the name of its pool.
	Pool   string
	Spec   *v1.PoolSpec
	Listed []*v1.SyncPoolRequest_Listed

	text string
	// entry is its last dynamic entry or else its first, and block its roost block.
	entry, block *codec.Node
}

// ReadConfigText returns the text of a config file as it is now.
func ReadConfigText(path string) ([]byte, error) { return readText(path, maxConfigBytes) }

func readText(path string, limit int) ([]byte, error) {
	// Opening a pipe would block, and it could be read only once.
	if info, err := os.Stat(path); err == nil && !info.Mode().IsRegular() {
		return nil, fmt.Errorf("%s is not a regular file", path)
	}
	file, err := os.Open(path)
	if err != nil {
		return nil, err
	}
	defer func() { _ = file.Close() }() // it was only read
	return yamlfile.ReadText(path, file, limit)
}

// ParseConfig returns a config or, each with its line, all of its violations.
func ParseConfig(file string, text []byte) (*Config, error) {
	resources, err := findResources(text)
	if err != nil {
		return nil, fmt.Errorf("%s: %w", file, err)
	}
	r := &reader{config: &Config{ByName: map[string]*Type{}}, types: map[string]*Type{}, lines: map[string]int{}}
	if resources.Kind != codec.Array || len(resources.Children) == 0 {
		r.add(resources.Line, "resources must be a list with at least one entry")
	} else {
		for i := range resources.Children {
			r.readEntry(&resources.Children[i])
		}
	}
	if len(r.types) > maxTypes {
		r.add(resources.Line, "resources has %d types; the limit is %d", len(r.types), maxTypes)
	}
	for _, t := range r.config.Types {
		r.checkSpec(t)
	}
	r.checkSupply()
	return r.config, r.err(file)
}

type reader struct {
	violations
	config *Config
	// types are by pool, and lines by listed name.
	types map[string]*Type
	lines map[string]int
}

func (r *reader) readEntry(entry *codec.Node) {
	if entry.Kind != codec.Object {
		r.add(entry.Line, "an entry must be a mapping with a type")
		return
	}
	text := r.text(entry, "type")
	if text == "" {
		r.add(entry.Line, "type is required")
		return
	}
	name := names.OfType(text)
	t := r.types[name]
	if t == nil {
		t = &Type{Pool: name, Spec: &v1.PoolSpec{}, text: text, entry: entry}
		r.types[name], r.config.Types = t, append(r.config.Types, t)
	}
	if t.text != text {
		r.add(entry.Line, "the types %s and %s would share pool %q", apierr.Quote(t.text), apierr.Quote(text), name)
	} else if text != name {
		t.Spec.Type = text
	}
	switch listed := field(entry, "names"); {
	case listed != nil && listed.Kind != codec.Array:
		r.add(listed.Line, "names must be a list")
	case listed != nil && len(listed.Children) > 0:
		r.readStatic(t, entry, listed)
	default:
		r.readDynamic(t, entry)
	}
	if block := field(entry, "roost"); block != nil {
		r.readBlock(t, block)
	}
}

func (r *reader) readStatic(t *Type, entry, listed *codec.Node) {
	for _, key := range []string{"min-count", "max-count"} {
		if r.count(entry, key) != 0 {
			r.add(field(entry, key).Line, "%s must be unset in an entry with names", key)
		}
	}
	phase := cmp.Or(r.text(entry, "state"), v1.PhaseFree)
	if len(phase) > pool.MaxText {
		r.add(field(entry, "state").Line, "state is %d bytes long; the limit is %d", len(phase), pool.MaxText)
	}
	for _, node := range listed.Children {
		if err := kinds.Item.CheckName(node.Text); err != nil {
			r.add(node.Line, "the name %v", err)
		} else if first, taken := r.lines[node.Text]; taken {
			r.add(node.Line, "the name %q is on line %d already", node.Text, first)
		} else {
			r.lines[node.Text], r.config.ByName[node.Text] = node.Line, t
			t.Listed = append(t.Listed, &v1.SyncPoolRequest_Listed{Name: node.Text, InitialPhase: phase})
		}
	}
}

func (r *reader) readDynamic(t *Type, entry *codec.Node) {
	spec, before := t.Spec, len(r.violations)
	t.entry, spec.InitialPhase = entry, r.text(entry, "state")
	spec.MinCount, spec.MaxCount = r.count(entry, "min-count"), r.count(entry, "max-count")
	if spec.GetMaxCount() == 0 && len(r.violations) == before {
		r.add(yamlfile.LineOf(entry, "maxCount"), "an entry without names needs a max-count above 0")
	}
	if spec.GetMaxCount() == 0 {
		spec.MinCount = 0 // or it would be reported as a second violation
	}
	spec.Lifespan, spec.Needs, spec.Config = r.duration(entry, "lifespan"), nil, nil
	if needs := r.mapping(entry, "needs"); needs != nil {
		spec.Needs = map[string]uint32{}
		for i := range needs.Children {
			need := &needs.Children[i]
			spec.Needs[need.Key] = r.number(need)
		}
	}
	if config := r.mapping(entry, "config"); config != nil {
		spec.Config = &v1.PoolSpec_Config{Type: r.text(config, "type"), Content: r.text(config, "content")}
	}
}

var (
	blockSwitches = []string{"reaper", "janitor", "builder", "cleaner"}
	blockKeys     = append([]string{"leaseTtl", "releasePhase"}, blockSwitches...)
)

// readBlock is strict, as Boskos never reads this part. True or nothing switches a part on with its defaults.
func (r *reader) readBlock(t *Type, block *codec.Node) {
	if t.block != nil {
		r.add(block.Line, "type %s has a roost block on line %d already", apierr.Quote(t.text), t.block.Line)
		return
	}
	t.block = block
	if block.Kind != codec.Object {
		r.add(block.Line, "roost must be a mapping of %s", strings.Join(blockKeys, ", "))
		return
	}
	settings := codec.Node{Kind: codec.Object}
	for _, child := range block.Children {
		key, err := codec.ParseWord(child.Key, blockKeys)
		isSwitch := slices.Contains(blockSwitches, key)
		switch word := strings.ToLower(child.Text); {
		case err != nil:
			r.add(child.Line, "roost.%s: unknown field; %s", apierr.Clip(child.Key), apierr.Suggest(child.Key, blockKeys))
			continue
		case isSwitch && slices.Contains([]string{"false", "no", "off"}, word):
			continue
		case isSwitch && (child.Kind == codec.Null || slices.Contains([]string{"true", "yes", "on"}, word)):
			child.Kind = codec.Object
		}
		child.Key = key
		settings.Children = append(settings.Children, child)
	}
	var found apierr.Faults
	codec.Fill(t.Spec, settings, &found)
	for _, violation := range apierr.From(found.Err()).GetFields() {
		r.add(yamlfile.LineOf(block, violation.GetPath()), "roost.%s: %s", violation.GetPath(), violation.GetMessage())
	}
}

// fileFieldNames turns the field names of a spec into those of the file.
var fileFieldNames = strings.NewReplacer("minCount", "min-count", "maxCount", "max-count", "initialPhase", "state")

func (r *reader) checkSpec(t *Type) {
	var found apierr.Faults
	pool.CheckSpec(t.Pool, t.Spec, &found)
	for _, violation := range apierr.From(found.Err()).GetFields() {
		path := strings.TrimPrefix(violation.GetPath(), "spec.")
		if key, _, _ := strings.Cut(path, "."); !slices.Contains(blockKeys, key) {
			r.add(yamlfile.LineOf(t.entry, path), "%s: %s", fileFieldNames.Replace(path), violation.GetMessage())
		} else if line := yamlfile.LineOf(t.block, path); !r.has(line, "roost."+path) {
			r.add(line, "roost.%s: %s", path, violation.GetMessage())
		}
	}
}

// checkSupply checks that each needed type has enough items for all the pools that need it at their largest.
func (r *reader) checkSupply() {
	demand := map[string]int{}
	for _, t := range r.config.Types {
		for needed, count := range t.Spec.GetNeeds() {
			demand[needed] += int(count) * int(t.Spec.GetMaxCount())
		}
	}
	for _, t := range r.config.Types {
		for _, needed := range slices.Sorted(maps.Keys(t.Spec.GetNeeds())) {
			line, source := yamlfile.LineOf(t.entry, codec.KeyPath("needs", needed)), r.types[names.OfType(needed)]
			if source == nil {
				r.add(line, "the needed type %s is not in the file", apierr.Quote(needed))
			} else if supply := len(source.Listed) + int(source.Spec.GetMaxCount()); supply < demand[needed] {
				r.add(line, "needs times max-count come to %d of type %s, which has %d", demand[needed], apierr.Quote(needed), supply)
			}
		}
	}
}
