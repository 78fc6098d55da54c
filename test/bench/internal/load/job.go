package load

import "time"

// Work is what each client does, again and again.
type Work string

// The kinds of work. A write is refused unless the object is absent, or at the version that the client knows.
const (
	Create     Work = "create"
	Update     Work = "update"
	TwoUpdates Work = "two updates"
	Get        Work = "get"
	Page       Work = "page"
)

// Job is one round of load.
type Job struct {
	Work                 Work
	Clients, Connections int
	Duration             time.Duration
}

// Setup is what a peer's driver is told before its first job.
type Setup struct {
	Endpoints        []string
	Keys, ValueBytes int
}
