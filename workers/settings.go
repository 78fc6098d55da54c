package workers

import (
	"errors"
	"fmt"
	"maps"
	"net/netip"
	"os"
	"path/filepath"
	"slices"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/spf13/pflag"
	"go.uber.org/zap"

	v1 "github.com/roost/roost/proto/roost/v1"
	"github.com/roost/roost/proto/syntax/names"
	"github.com/roost/roost/proto/syntax/quantity"
	"github.com/roost/roost/workers/agent"
	"github.com/roost/roost/workers/snapshots"
)

// HostSettings are those of one worker, embedded or not.
type HostSettings struct {
	agent.Settings
	// Slots of 0 means that the embedded worker runs nothing at all.
	Slots, MaxExecutables uint32
	Labels                map[string]string

	cpu, memory                 string
	cacheSize, imageCacheSize   string
	codeCacheSize               string
	cacheBytes, codeCacheBytes  int64
	nameServers                 []string
	localClasses, sharedClasses map[string]string
	capacity                    *v1.Resources
}

// Bind makes a flag of each setting. LabelFlag names the one for labels.
func (s *HostSettings) Bind(flags *pflag.FlagSet, labelFlag string) {
	flags.Uint32Var(&s.Slots, "slots", 64, "actors that the worker keeps awake at once")
	flags.StringToStringVar(&s.Labels, labelFlag, nil, "labels of the worker, as key=value")
	flags.StringVar(&s.cpu, "cpu", "", "what the CPU limits of its awake actors may add up to, such as 8 (default: no limit)")
	flags.StringVar(&s.memory, "memory", "", "what their memory limits may add up to, such as 32Gi (default: no limit)")
	flags.StringToStringVar(&s.localClasses, "volume-class", nil, "a storage class in a directory of this worker's own, as name=directory")
	flags.StringToStringVar(&s.sharedClasses, "shared-volume-class", nil, "one in a directory that all workers with the class share")
	flags.Uint32Var(&s.MaxPaused, "max-paused", 256,
		"paused actors that the worker keeps; past that the oldest is suspended or, if it is a sandbox, written to disk")
	flags.DurationVar(&s.EvictAfter, "evict-after", 20*time.Millisecond,
		"how long an actor must be idle before it gives its slot to one that waits")
	flags.DurationVar(&s.Timeouts.Start, "start-timeout", 30*time.Second,
		"how long a program may take to become ready, unless its template says")
	flags.DurationVar(&s.Timeouts.Drain, "drain-timeout", 10*time.Second, "how long open requests may delay a pause or a suspend")
	flags.DurationVar(&s.Launch.StopGrace, "stop-grace-period", 10*time.Second, "time between SIGTERM and SIGKILL, unless the spec says")
	flags.DurationVar(&s.Timeouts.Snapshot, "snapshot-timeout", 10*time.Minute, "how long saving or restoring a snapshot may take")
	flags.Uint32Var(&s.MaxExecutables, "max-executables", 4096, "executables that the worker runs at once")
	flags.Int64Var(&s.Launch.LogFileBytes, "program-log-bytes", 8<<20, "size at which a program's log is rotated; two files are kept")
	flags.DurationVar(&s.Launch.IDE.Timeout, "ide-timeout", 2*time.Minute, "how long an IDE may take to answer, or stay out of reach")
	flags.StringVar(&s.cacheSize, "cache-size", "4Gi", "how much of the snapshots that it has used the worker keeps")
	flags.StringVar(&s.codeCacheSize, "code-cache-size", "4Gi", "how much of the code that it has unpacked the worker keeps")
	BindRunsc(flags, &s.Launch.Sandbox.Runsc)
	flags.Uint32Var(&s.Launch.Sandbox.MaxWarm, "spare-sandboxes", 4,
		"empty sandboxes that the worker keeps booted for wakes, and programs that it starts ahead for new actors; so many of each")
	flags.StringSliceVar(&s.nameServers, "sandbox-dns", nil,
		"name servers for sandboxes, as IP or IP:PORT (default: those of /etc/resolv.conf)")
	flags.StringVar(&s.Launch.Images.AuthFile, "registry-auth", "",
		"credentials for registries, in the format of Docker's config.json (default: that file)")
	flags.StringVar(&s.imageCacheSize, "image-cache-size", "20Gi", "how much of the images that it has unpacked the worker keeps")
	flags.DurationVar(&s.Launch.ImageTimeout, "image-timeout", 10*time.Minute, "how long fetching and unpacking an image may take")
}

// BindRunsc makes the flag that names gVisor.
func BindRunsc(flags *pflag.FlagSet, runsc *string) {
	flags.StringVar(runsc, "runsc", "runsc", "gVisor's runsc, for the execution type SANDBOX")
}

// Check reads the flags that need reading, and tells report of each one's error, or nil.
func (s *HostSettings) Check(labelFlag string, report func(flag string, err error)) {
	for key, value := range s.Labels {
		report(labelFlag, errors.Join(names.CheckLabelKey(key), names.CheckLabelValue(value)))
	}
	cpu, err := quantity.MilliCPU(s.cpu)
	report("cpu", err)
	memory, err := quantity.Bytes(s.memory)
	report("memory", err)
	if cpu > 0 || memory > 0 {
		s.capacity = &v1.Resources{MilliCpu: cpu, MemoryBytes: memory}
	}
	s.cacheBytes, err = quantity.Bytes(s.cacheSize)
	report("cache-size", err)
	s.codeCacheBytes, err = quantity.Bytes(s.codeCacheSize)
	report("code-cache-size", err)
	s.Launch.ImageBytes, err = quantity.Bytes(s.imageCacheSize)
	report("image-cache-size", err)
	s.Launch.Sandbox.NameServers = nil
	for _, text := range s.nameServers {
		report("sandbox-dns", s.addNameServer(text))
	}
	s.VolumeClasses = map[string]agent.VolumeClass{}
	for name, dir := range s.localClasses {
		report("volume-class", s.addClass(name, dir, false))
	}
	for name, dir := range s.sharedClasses {
		report("shared-volume-class", s.addClass(name, dir, true))
	}
}

func (s *HostSettings) addNameServer(text string) error {
	server, err := netip.ParseAddrPort(text)
	if ip, addrErr := netip.ParseAddr(text); addrErr == nil {
		server, err = netip.AddrPortFrom(ip, 53), nil
	}
	if err != nil {
		return fmt.Errorf("%q is not IP or IP:PORT", text)
	}
	s.Launch.Sandbox.NameServers = append(s.Launch.Sandbox.NameServers, server)
	return nil
}

func (s *HostSettings) addClass(name, dir string, shared bool) error {
	if _, taken := s.VolumeClasses[name]; taken {
		return fmt.Errorf("the class %q is given twice", name)
	}
	// It is not made here: a disk that is not mounted must not look like an empty one.
	if info, err := os.Stat(dir); err != nil || !info.IsDir() {
		return fmt.Errorf("%q is not a directory", dir)
	}
	dir, err := filepath.Abs(dir)
	s.VolumeClasses[name] = agent.VolumeClass{Dir: dir, Shared: shared}
	return errors.Join(names.Check(name), err)
}

// agentConfig returns all of an agent's config but its Server. Dir is the worker's own, in a data directory.
// It hides that data directory, the registries' credentials and the volumes from sandboxes.
func (s *HostSettings) agentConfig(name, dir string, logger *zap.Logger, metrics prometheus.Registerer) (agent.Config, error) {
	config := agent.Config{Settings: s.Settings, Name: name, Dir: dir, Logger: logger, Metrics: metrics}
	config.Launch.Sandbox.Private = append(slices.Clone(s.Launch.Sandbox.Private), filepath.Dir(dir))
	if file := s.Launch.Images.AuthFile; file != "" {
		config.Launch.Sandbox.Private = append(config.Launch.Sandbox.Private, file)
	}
	for _, class := range s.VolumeClasses {
		config.Launch.Sandbox.Private = append(config.Launch.Sandbox.Private, class.Dir)
	}
	var err error
	config.BundleCache, err = snapshots.OpenBundleCache(filepath.Join(dir, "code"), s.codeCacheBytes)
	if err != nil {
		return config, err
	}
	config.Cache, err = snapshots.OpenCache(filepath.Join(dir, "cache"), s.cacheBytes)
	return config, err
}

func (s *HostSettings) registration(name, diskID string, a *agent.Agent, logger *zap.Logger) *v1.RegisterWorkerRequest {
	spec := &v1.WorkerSpec{Slots: s.Slots, Capacity: s.capacity, DiskId: diskID}
	spec.MaxExecutables = agent.AffordableRuns(s.MaxExecutables, logger)
	var err error
	spec.Sandbox, err = a.Platform()
	if err != nil {
		logger.Info("the worker runs no sandboxes; `roost doctor` says more", zap.NamedError("cause", err))
	}
	for _, class := range slices.Sorted(maps.Keys(s.VolumeClasses)) {
		spec.VolumeClasses = append(spec.VolumeClasses, &v1.VolumeClass{Name: class, Shared: s.VolumeClasses[class].Shared})
	}
	return &v1.RegisterWorkerRequest{Metadata: &v1.Metadata{Name: name, Labels: s.Labels}, Spec: spec}
}
