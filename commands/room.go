package commands

import (
	"slices"

	"github.com/roost/roost/proto/subjects"
)

// windingDown are the verbs that free space, end work, see work through that is under way, or let an operator look.
var windingDown = []subjects.Verb{
	subjects.Delete, subjects.Stop, subjects.Suspend, subjects.Pause, subjects.Revert, subjects.Drain,
	subjects.Renew, subjects.Release, subjects.Cancel, subjects.Reset, subjects.Hold, subjects.Self,
	subjects.Revoke, subjects.Invite, subjects.Redeem,
}

// ownPrincipals carry on with what was accepted before, and are needed for a server to start.
var ownPrincipals = []Principal{"system", "boskos-config"}

// isNewWork reports whether a low disk refuses the command.
func (c *command) isNewWork() bool {
	return c.worker == "" && !slices.Contains(ownPrincipals, c.principal) && !slices.Contains(windingDown, c.verb)
}
