package server

import (
	"errors"
	"fmt"
	"net"
	"strings"
	"time"

	"github.com/spf13/pflag"

	"github.com/roost/roost/cmd/roost/internal/datadir"
	"github.com/roost/roost/commands"
	"github.com/roost/roost/commands/executable"
	"github.com/roost/roost/proto/names"
	"github.com/roost/roost/workers"
)

// The addresses of a server without flags.
const (
	DefaultNATSAddr   = "127.0.0.1:4222"
	DefaultHTTPAddr   = "127.0.0.1:7070"
	DefaultRouterAddr = "127.0.0.1:7080"
)

// Settings are all that can be set of a server.
type Settings struct {
	DataDir datadir.Dir
	// Token is the admin's. Empty means the one in the data directory.
	Token string

	NATSAddr, HTTPAddr, RouterAddr string

	QueueLength, KeepSnapshots, ChangeWindow, ChangeStreamSize int

	ReceiptTTL, LogTimeout, LogPatience, OperationTimeout time.Duration
	HTTPTimeout, WatchKeepalive, ShutdownTimeout          time.Duration

	Executables executable.Policy
	Workers     workers.Settings
}

// Defaults returns the settings of a server without flags.
func Defaults() Settings {
	var s Settings
	s.Bind(pflag.NewFlagSet("", pflag.ContinueOnError))
	return s
}

// Bind makes a flag of each setting but the data directory and the token.
func (s *Settings) Bind(flags *pflag.FlagSet) {
	flags.SortFlags = false
	flags.StringVar(&s.NATSAddr, "nats-addr", DefaultNATSAddr, "address for NATS clients")
	flags.StringVar(&s.HTTPAddr, "http-addr", DefaultHTTPAddr, "address of the HTTP API")
	flags.StringVar(&s.RouterAddr, "router-addr", DefaultRouterAddr, "address for requests to actors")

	w := &s.Workers
	flags.Uint32Var(&w.Slots, "slots", 64, "actors that the embedded worker keeps awake at once; 0 for no worker")
	flags.StringToStringVar(&w.Labels, "worker-label", nil, "labels of the embedded worker, as key=value")
	flags.DurationVar(&w.Timeouts.Start, "start-timeout", 30*time.Second, "how long a program may take to become ready, unless its template says")
	flags.DurationVar(&w.Timeouts.Drain, "drain-timeout", 10*time.Second, "how long open requests may delay a suspend")
	flags.DurationVar(&w.Launch.StopGrace, "stop-grace-period", 10*time.Second, "time between SIGTERM and SIGKILL, unless the spec says")
	flags.DurationVar(&w.Timeouts.Snapshot, "snapshot-timeout", 10*time.Minute, "how long saving or restoring a snapshot may take")
	flags.IntVar(&s.KeepSnapshots, "keep-snapshots", 3, "snapshots kept for each actor")

	flags.Uint32Var(&w.MaxExecutables, "max-executables", 4096, "executables that the embedded worker runs at once")
	flags.DurationVar(&s.Executables.PendingTimeout, "pending-timeout", 10*time.Minute, "how long an executable may wait for a worker or for another's port")
	flags.DurationVar(&s.Executables.TTL, "executable-ttl", time.Hour, "how long an executable and its logs are kept after it has ended")
	flags.Int64Var(&w.Launch.LogFileBytes, "program-log-bytes", 8<<20, "size at which a program's log is rotated; two files are kept")
	flags.DurationVar(&w.Launch.IDE.Timeout, "ide-timeout", 2*time.Minute, "how long an IDE may take to answer, or stay out of reach")

	flags.StringVar(&w.Router.Domain, "router-domain", "localhost", "end of actors' host names: <actor>.<tenant>.<domain>")
	flags.DurationVar(&w.Router.SlotWait, "router-slot-wait", 5*time.Second, "how long a request may wait for a free slot")
	flags.DurationVar(&w.Router.WakeTimeout, "router-wake-timeout", time.Minute, "how long a request may wait for its actor in all")
	flags.IntVar(&w.Router.MaxParked, "router-max-parked", 4096, "requests that may wait for their actors at once")

	flags.IntVar(&s.QueueLength, "queue-length", 8192, "commands that may wait for the writer")
	flags.DurationVar(&s.ReceiptTTL, "receipt-ttl", time.Hour, "how long a command id is remembered")
	flags.IntVar(&s.ChangeWindow, "change-window", 100_000, "newest changes from which a watch can start")
	flags.IntVar(&s.ChangeStreamSize, "change-stream-size", 1_000_000, "changes that the stream ROOST_CHANGES keeps")
	flags.DurationVar(&s.OperationTimeout, "operation-timeout", 10*time.Minute, "how long an operation's failed attempts are retried")
	flags.DurationVar(&s.LogTimeout, "log-timeout", 10*time.Second, "how long one request to JetStream may take")
	flags.DurationVar(&s.LogPatience, "log-patience", time.Minute, "how long an unconfirmed commit is sent again before the server stops")
	flags.DurationVar(&s.HTTPTimeout, "http-timeout", 30*time.Second, "how long a caller may take over a request's headers, or a command's body")
	flags.DurationVar(&s.WatchKeepalive, "watch-keepalive", 15*time.Second, "how often a quiet watch is written to")
	flags.DurationVar(&s.ShutdownTimeout, "shutdown-timeout", time.Minute, "how long a shutdown may spend on suspending actors and stopping executables")
}

const maxKeepSnapshots = 500 // so that deleting an actor stays one decision

// Check returns every fault of the settings that are bound to flags.
func (s *Settings) Check(flags *pflag.FlagSet) error {
	var faults []error
	fault := func(flag string, err error) {
		if err != nil {
			faults = append(faults, fmt.Errorf("--%s: %w", flag, err))
		}
	}
	flags.VisitAll(func(flag *pflag.Flag) {
		text := flag.Value.String()
		switch kind := flag.Value.Type(); {
		case (kind == "duration" || kind == "int" || kind == "int64") && (text[0] == '-' || text == "0" || text == "0s"):
			fault(flag.Name, errors.New("must be more than 0"))
		case strings.HasSuffix(flag.Name, "-addr"):
			if _, _, err := net.SplitHostPort(text); err != nil {
				fault(flag.Name, fmt.Errorf("%q is not host:port", text))
			}
		}
	})
	if s.KeepSnapshots > maxKeepSnapshots {
		fault("keep-snapshots", fmt.Errorf("must be at most %d", maxKeepSnapshots))
	}
	if s.Workers.Router.SlotWait > commands.MaxWait {
		fault("router-slot-wait", fmt.Errorf("must be at most %s", commands.MaxWait))
	}
	s.Workers.Router.Domain = strings.ToLower(strings.Trim(s.Workers.Router.Domain, "."))
	fault("router-domain", names.CheckDotted(s.Workers.Router.Domain))
	for key, value := range s.Workers.Labels {
		fault("worker-label", errors.Join(names.CheckLabelKey(key), names.CheckLabelValue(value)))
	}
	return errors.Join(faults...)
}
