package subjects

import "github.com/roost/roost/proto/kinds"

// A rehearsal goes to roost.cmd._.commands.rehearse, since it is for commands of any tenant and kind.
const (
	Commands kinds.Kind = "commands"
	Rehearse Verb       = "rehearse"
)
