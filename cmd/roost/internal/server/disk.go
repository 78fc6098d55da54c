package server

import (
	"context"
	"errors"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/promauto"
	"github.com/spf13/pflag"

	"github.com/roost/roost/cmd/roost/internal/space"
	"github.com/roost/roost/events/blob"
	"github.com/roost/roost/proto/apierr"
	v1 "github.com/roost/roost/proto/roost/v1"
	"github.com/roost/roost/proto/syntax/quantity"
)

// DiskSettings say when the disk is low.
type DiskSettings struct {
	minimum      string
	minimumBytes int64
}

func (d *DiskSettings) bind(flags *pflag.FlagSet) {
	flags.StringVar(&d.minimum, "min-free-disk", "",
		"free space under the data directory that programs must leave, and below which a server refuses new work (default: 1Gi, or a quarter of a smaller disk)")
}

func (d *DiskSettings) check(errs *flagErrors) {
	var err error
	d.minimumBytes, err = quantity.Bytes(d.minimum)
	if err == nil && d.minimumBytes == 0 && d.minimum != "" {
		err = errors.New("must be more than 0")
	}
	errs.add("min-free-disk", err)
}

func (s *server) watchDisk(ctx context.Context) (err error) {
	dir := s.settings.DataDir
	s.disk, err = space.New(space.Config{
		Dir: string(dir), ReservePath: dir.Reserve(), MinimumBytes: uint64(s.settings.Disk.minimumBytes), Logger: s.logger,
	})
	if err != nil {
		return err
	}
	s.settings.Workers.Host.MinFreeBytes = int64(s.disk.Read().MinimumBytes)
	s.background(ctx, s.disk.Run)
	with := promauto.With(s.metrics)
	with.NewGaugeFunc(prometheus.GaugeOpts{Name: "roost_disk_free_bytes", Help: "Free space under the data directory."},
		func() float64 { return float64(s.disk.Read().FreeBytes) })
	with.NewGaugeFunc(prometheus.GaugeOpts{Name: "roost_disk_low", Help: "1 while a low disk refuses new work."}, func() float64 {
		if s.disk.Read().Low {
			return 1
		}
		return 0
	})
	return nil
}

// room is asked by the writer before each decision is logged.
func (s *server) room(newWork bool) error {
	if refusal := s.peerDiskLow.Load(); refusal != nil && newWork {
		return *refusal
	}
	return s.disk.Room(newWork)
}

// shortOfRoom is asked by the writer before a tenant's new work is logged.
func (s *server) shortOfRoom(wantedBytes uint64) (leftBytes uint64, short bool) {
	r := s.disk.Read()
	leftBytes = r.FreeBytes - min(r.FreeBytes, r.MinimumBytes)
	return leftBytes, leftBytes < wantedBytes && s.disk.Holds(s.storage.blobs)
}

// watchPeersDisks refuses new work while any server that is up has a low disk, since each stores every commit.
func (s *server) watchPeersDisks(ctx context.Context) error {
	for tick := time.Tick(100 * time.Millisecond); ; {
		var refusal *error
		for _, peer := range s.members.Status().GetServers() {
			if peer.GetDiskLow() && peer.GetRole() != v1.ServerStatus_UNREACHABLE && peer.GetName() != s.settings.Cluster.Own.Name {
				refusal = new(apierr.New(v1.Error_RESOURCE_EXHAUSTED,
					"the disk of server %q is low, so the cluster takes no new work until it has room or is stopped; "+
						"deleting, stopping and suspending still work", peer.GetName()))
			}
		}
		s.peerDiskLow.Store(refusal)
		select {
		case <-ctx.Done():
			return nil
		case <-tick:
		}
	}
}

// workersStore is the snapshot store as the workers get it: it does not fill the log's disk, and erases nothing during a backup.
func (s *server) workersStore() blob.Store {
	return blob.HoldAware{Store: s.disk.Guard(s.storage.blobs)}
}

// minimumUnder is the setting, or else the default for the disk under a directory.
func (d *DiskSettings) minimumUnder(dir string) (int64, error) {
	if d.minimumBytes > 0 {
		return d.minimumBytes, nil
	}
	minimum, err := space.DefaultMinimum(dir)
	return int64(minimum), err
}
