package cli

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"

	"github.com/spf13/cobra"
	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/types/known/fieldmaskpb"

	"github.com/roost/roost/proto/apierr"
	v1 "github.com/roost/roost/proto/roost/v1"
)

// tenantFlags are those that make a tenant's spec.
type tenantFlags struct {
	cmd    *cobra.Command
	spec   v1.TenantSpec
	quotas v1.Quotas
	units  []string
	shared bool
	host   string
	// paths has the fields of the spec that each flag sets.
	paths map[string][]string
}

func (f *tenantFlags) bind(cmd *cobra.Command) {
	f.cmd, f.paths = cmd, map[string][]string{}
	sets := func(flag string, paths ...string) string {
		f.paths[flag] = paths
		return flag
	}
	flags, kind := cmd.Flags(), []string{"spec.resources", "spec.sharedResources", "spec.serverlessResources"}
	flags.StringVar(&f.spec.Provisioner, sets("provisioner", "spec.provisioner"), "", `one that the server names (default "local")`)
	flags.BoolVar(&f.spec.Trusted, sets("trusted", "spec.trusted"), false, "let its tokens run programs outside a sandbox, and name host paths")
	flags.StringSliceVar(&f.units, sets("units", kind...), nil, "storage units, such as ssd=2")
	flags.BoolVar(&f.shared, sets("shared", kind...), false, "let it host serverless tenants")
	flags.StringVar(&f.host, sets("host", kind...), "", "make it serverless, on this shared tenant")
	flags.StringVar(&f.spec.Domain, sets("domain", "spec.domain"), "", `its YDB domain (default "Root")`)
	flags.StringVar(&f.spec.Path, sets("path", "spec.path"), "", "its YDB path (default /DOMAIN/NAME)")
	flags.BoolVar(&f.spec.SkipInitialization, sets("skip-initialization", "spec.skipInitialization"), false, "take a database that exists, and never call the provisioner")
	flags.Uint32Var(&f.quotas.Actors, sets("max-actors", "spec.quotas.actors"), 0, "its quota of actors; 0 for none")
	flags.Uint32Var(&f.quotas.AwakeActors, sets("max-awake-actors", "spec.quotas.awakeActors"), 0, "its quota of actors that hold a slot")
	flags.Uint32Var(&f.quotas.Executables, sets("max-executables", "spec.quotas.executables"), 0, "its quota of executables that have not ended")
	flags.Uint32Var(&f.quotas.Items, sets("max-items", "spec.quotas.items"), 0, "its quota of items in pools")
	flags.StringVar(&f.quotas.SnapshotBytes, sets("max-snapshot-bytes", "spec.quotas.snapshotBytes"), "", "its quota of snapshots, such as 10Gi")
	flags.Uint32Var(&f.quotas.CommandsPerSecond, sets("commands-per-second", "spec.quotas.commandsPerSecond"), 0, "its quota of commands")
	cmd.MarkFlagsMutuallyExclusive("host", "shared")
	cmd.MarkFlagsMutuallyExclusive("host", "units")
}

func (f *tenantFlags) requireOne() { f.cmd.MarkFlagsOneRequired(slices.Sorted(maps.Keys(f.paths))...) }

func (f *tenantFlags) mask() *fieldmaskpb.FieldMask {
	mask := &fieldmaskpb.FieldMask{}
	for flag, paths := range f.paths {
		if f.cmd.Flags().Changed(flag) {
			mask.Paths = append(mask.Paths, paths...)
		}
	}
	mask.Normalize()
	return mask
}

// gather takes from the current spec, if there is one, the half of kind and units that no flag gives.
func (f *tenantFlags) gather(current *v1.TenantSpec) (*v1.TenantSpec, error) {
	spec, storage := proto.CloneOf(&f.spec), cmp.Or(current.GetResources(), current.GetSharedResources())
	if proto.Size(&f.quotas) > 0 {
		spec.Quotas = &f.quotas
	}
	if f.cmd.Flags().Changed("units") {
		storage = &v1.StorageResources{}
	}
	for _, unit := range f.units {
		kind, number, _ := strings.Cut(unit, "=")
		count, err := strconv.ParseUint(strings.TrimSpace(number), 10, 32)
		if err != nil {
			return nil, fmt.Errorf("--units: %s must be a kind and a count, such as ssd=2", apierr.Quote(unit))
		}
		storage.StorageUnits = append(storage.StorageUnits, &v1.StorageUnit{UnitKind: strings.TrimSpace(kind), Count: uint32(count)})
	}
	switch {
	case f.host != "":
		spec.ServerlessResources = &v1.ServerlessResources{SharedTenant: f.host}
	case f.shared || current.GetSharedResources() != nil && !f.cmd.Flags().Changed("shared"):
		spec.SharedResources = cmp.Or(storage, &v1.StorageResources{})
	default:
		spec.Resources = storage
	}
	return spec, nil
}
