package broker

import (
	"errors"
	"time"
	_ "unsafe" // for go:linkname
)

// NATS has no option for its election timers, with which a failover takes 4 to 9 s. It keeps
// them in variables for its own tests, and these are those variables.

//go:linkname minElectionTimeout github.com/nats-io/nats-server/v2/server.minElectionTimeout
var minElectionTimeout time.Duration

//go:linkname maxElectionTimeout github.com/nats-io/nats-server/v2/server.maxElectionTimeout
var maxElectionTimeout time.Duration

//go:linkname heartbeatInterval github.com/nats-io/nats-server/v2/server.hbInterval
var heartbeatInterval time.Duration

//go:linkname lostQuorumInterval github.com/nats-io/nats-server/v2/server.lostQuorumInterval
var lostQuorumInterval time.Duration

//go:linkname lostQuorumCheck github.com/nats-io/nats-server/v2/server.lostQuorumCheck
var lostQuorumCheck time.Duration

// setElectionTimeout holds for the whole process, and must come before its first server.
func setElectionTimeout(timeout time.Duration) error {
	for timer, value := range map[*time.Duration]time.Duration{
		&minElectionTimeout: timeout, &maxElectionTimeout: timeout * 3 / 2, &heartbeatInterval: timeout / 10,
		&lostQuorumInterval: 2 * timeout, &lostQuorumCheck: timeout / 2,
	} {
		// A name that NATS no longer has would link all the same, to a variable of our own.
		if *timer == 0 {
			return errors.New("this build's NATS has other election timers than Roost knows")
		}
		*timer = value
	}
	return nil
}
