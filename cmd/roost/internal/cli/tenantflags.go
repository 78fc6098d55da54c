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
	cmd              *cobra.Command
	spec             v1.TenantSpec
	quotas           v1.Quotas
	defaults, maxima v1.Limits
	units            []string
	shared           bool
	host             string
	// paths has what each flag adds to an update's mask.
	paths map[string][]string
}

func (f *tenantFlags) bind(cmd *cobra.Command) {
	f.cmd, f.paths = cmd, map[string][]string{}
	sets := func(flag string, paths ...string) string {
		f.paths[flag] = paths
		return flag
	}
	flags := cmd.Flags()
	flags.StringVar(&f.spec.Provisioner, sets("provisioner", "spec.provisioner"), "", `one that the server names (default "local")`)
	flags.BoolVar(&f.spec.Trusted, sets("trusted", "spec.trusted"), false,
		"let its tokens run programs outside a sandbox, and name host paths")
	flags.StringSliceVar(&f.units, sets("units"), nil, "storage units, such as ssd=2")
	flags.BoolVar(&f.shared, sets("shared"), false, "let it host serverless tenants")
	flags.StringVar(&f.host, sets("host", "spec.serverlessResources"), "", "make it serverless, on this shared tenant")
	flags.StringVar(&f.spec.Domain, sets("domain", "spec.domain"), "", `its YDB domain (default "Root")`)
	flags.StringVar(&f.spec.Path, sets("path", "spec.path"), "", "its YDB path (default /DOMAIN/NAME)")
	flags.BoolVar(&f.spec.SkipInitialization, sets("skip-initialization", "spec.skipInitialization"), false,
		"take a database that exists, and never call the provisioner")
	flags.Uint32Var(&f.quotas.Actors, sets("max-actors", "spec.quotas.actors"), 0,
		"its quota of actors; here and below, 0 means the default")
	flags.Uint32Var(&f.quotas.AwakeActors, sets("max-awake-actors", "spec.quotas.awakeActors"), 0, "its quota of actors that hold a slot")
	flags.Uint32Var(&f.quotas.Executables, sets("max-executables", "spec.quotas.executables"), 0,
		"its quota of executables that have not ended")
	flags.Uint32Var(&f.quotas.Items, sets("max-items", "spec.quotas.items"), 0, "its quota of items in pools")
	flags.StringVar(&f.quotas.SnapshotBytes, sets("max-snapshot-bytes", "spec.quotas.snapshotBytes"), "",
		"its quota of snapshots, such as 10Gi")
	flags.Uint32Var(&f.quotas.CommandsPerSecond, sets("commands-per-second", "spec.quotas.commandsPerSecond"), 0, "its quota of commands")
	flags.Uint32Var(&f.quotas.KeptExecutables, sets("max-kept-executables", "spec.quotas.keptExecutables"), 0,
		"its quota of executables, the ended ones too")
	flags.Uint32Var(&f.quotas.Templates, sets("max-templates", "spec.quotas.templates"), 0, "its quota of templates")
	flags.Uint32Var(&f.quotas.Tags, sets("max-tags", "spec.quotas.tags"), 0, "its quota of tags")
	flags.Uint32Var(&f.quotas.Secrets, sets("max-secrets", "spec.quotas.secrets"), 0, "its quota of secrets")
	flags.Uint32Var(&f.quotas.ReplicaSets, sets("max-replica-sets", "spec.quotas.replicaSets"), 0, "its quota of replica sets")
	flags.Uint32Var(&f.quotas.Pools, sets("max-pools", "spec.quotas.pools"), 0, "its quota of pools")
	flags.Uint32Var(&f.quotas.Applications, sets("max-applications", "spec.quotas.applications"), 0, "its quota of applications")
	flags.Uint32Var(&f.quotas.Bundles, sets("max-bundles", "spec.quotas.bundles"), 0, "its quota of uploads of code")
	flags.Uint32Var(&f.quotas.Snapshots, sets("max-snapshots", "spec.quotas.snapshots"), 0, "its quota of snapshots, by number")
	flags.Uint32Var(&f.quotas.Operations, sets("max-operations", "spec.quotas.operations"), 0,
		"its quota of template preparations and roll-outs; ended ones give way")
	flags.Uint32Var(&f.quotas.ConsoleSessions, sets("max-console-sessions", "spec.quotas.consoleSessions"), 0,
		"its quota of console links and sessions; old ones give way")
	flags.StringVar(&f.quotas.LogBytes, sets("max-log-bytes", "spec.quotas.logBytes"), "",
		"its quota of the logs of ended executables, such as 10Gi")
	flags.StringVar(&f.quotas.ImageBytes, sets("max-image-bytes", "spec.quotas.imageBytes"), "",
		"its quota of unpacked images on each worker, such as 20Gi")
	flags.StringVar(&f.quotas.Cpu, sets("total-cpu", "spec.quotas.cpu"), "", "what the CPU limits of its running sandboxes may add up to")
	flags.StringVar(&f.quotas.Memory, sets("total-memory", "spec.quotas.memory"), "", "the same for memory")
	flags.StringVar(&f.quotas.Disk, sets("total-disk", "spec.quotas.disk"), "", "the same for disk")
	bindLimits := func(limits *v1.Limits, flag, path, usage string) {
		flags.StringVar(&limits.Cpu, sets(flag+"-cpu", path+".cpu"), "", fmt.Sprintf(usage, "CPU"))
		flags.StringVar(&limits.Memory, sets(flag+"-memory", path+".memory"), "", fmt.Sprintf(usage, "memory"))
		flags.StringVar(&limits.Disk, sets(flag+"-disk", path+".disk"), "", fmt.Sprintf(usage, "disk"))
		flags.Uint32Var(&limits.Processes, sets(flag+"-processes", path+".processes"), 0, fmt.Sprintf(usage, "process"))
	}
	bindLimits(&f.defaults, "default", "spec.defaultLimits", "the %s limit of its sandboxes that set none")
	bindLimits(&f.maxima, "max", "spec.maxLimits", "the highest %s limit that one of its sandboxes may have")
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
	// A tenant is of one kind, so a host takes the place of its storage.
	if f.host != "" {
		mask.Paths = append(mask.Paths, "spec.resources", "spec.sharedResources")
	}
	mask.Normalize()
	return mask
}

// storage is nil without --units.
func (f *tenantFlags) storage() (storage *v1.StorageResources, _ error) {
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
	return storage, nil
}

// specWithoutStorage has all that the flags give but --units and --shared.
func (f *tenantFlags) specWithoutStorage() *v1.TenantSpec {
	spec := proto.CloneOf(&f.spec)
	if proto.Size(&f.quotas) > 0 {
		spec.Quotas = &f.quotas
	}
	if proto.Size(&f.defaults) > 0 {
		spec.DefaultLimits = &f.defaults
	}
	if proto.Size(&f.maxima) > 0 {
		spec.MaxLimits = &f.maxima
	}
	if f.host != "" {
		spec.ServerlessResources = &v1.ServerlessResources{SharedTenant: f.host}
	}
	return spec
}

func (f *tenantFlags) createRequest(g verbInput) (proto.Message, error) {
	spec := f.specWithoutStorage()
	storage, err := f.storage()
	if f.shared {
		spec.SharedResources = cmp.Or(storage, &v1.StorageResources{})
	} else {
		spec.Resources = storage
	}
	return &v1.CreateTenantRequest{Metadata: g.metadata, Spec: spec, Wait: g.wait}, err
}

func (f *tenantFlags) updateRequest(g verbInput) (proto.Message, error) {
	storage, err := f.storage()
	request := &v1.UpdateTenantRequest{Name: g.name, Spec: f.specWithoutStorage(), UpdateMask: f.mask(), Storage: storage, Wait: g.wait}
	if f.cmd.Flags().Changed("shared") {
		request.Shared = &f.shared
	}
	return request, err
}
