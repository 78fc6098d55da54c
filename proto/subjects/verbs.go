package subjects

import "github.com/roost/roost/proto/kinds"

// Verb is the last word of a command's or query's subject.
type Verb string

// Commands that callers send.
const (
	Create   Verb = "create"
	Delete   Verb = "delete"
	Update   Verb = "update"
	Resume   Verb = "resume"
	Suspend  Verb = "suspend"
	Pause    Verb = "pause"
	Revert   Verb = "revert"
	Fork     Verb = "fork"
	Hold     Verb = "hold"
	Schedule Verb = "schedule"
	Snapshot Verb = "snapshot"
	Salvage  Verb = "salvage"
	Drain    Verb = "drain"
	Stop     Verb = "stop"
	Scale    Verb = "scale"
	Acquire  Verb = "acquire"
	Renew    Verb = "renew"
	Release  Verb = "release"
	Cancel   Verb = "cancel"
	Reset    Verb = "reset"
	// Restart starts an actor's program afresh.
	Restart Verb = "restart"
	// Upgrade starts a roll-out. It names no actor.
	Upgrade Verb = "upgrade"
	// Prepare has a template's image pinned, if that has failed, and its golden snapshot made again.
	Prepare Verb = "prepare"
	// Retry runs an operation again that failed or was cancelled.
	Retry Verb = "retry"
	// Revoke deletes a token.
	Revoke Verb = "revoke"
)

// A dry run goes to roost.cmd._.commands.rehearse, since it is for commands of any tenant and kind.
const (
	Commands kinds.Kind = "commands"
	Rehearse Verb       = "rehearse"
)

// Commands that only the server's own parts send.
const (
	// Register tells of a worker that has joined.
	Register Verb = "register"
	// Place gives a waiting actor or executable a worker.
	Place Verb = "place"
	// Report tells how far a worker or a controller got.
	Report Verb = "report"
	// Wake is the router's resume.
	Wake Verb = "wake"
	// Evacuate takes work off a worker that drains or is down.
	Evacuate Verb = "evacuate"
	// Expire ends what has outlived its time.
	Expire Verb = "expire"
	// Reconcile takes one step towards an object's spec.
	Reconcile Verb = "reconcile"
	// Tend does what is due on an actor's or a pool's timer.
	Tend Verb = "tend"
	// Sync makes a pool as a Boskos config describes it.
	Sync Verb = "sync"
	// Import takes over another server's leases.
	Import Verb = "import"
	// Poll is an acquire by Boskos's rules.
	Poll Verb = "poll"
	// Erase deletes one object of a tenant that is being emptied.
	Erase Verb = "erase"
	// Invite makes a ticket for the console.
	Invite Verb = "invite"
	// Redeem exchanges that ticket for a session.
	Redeem Verb = "redeem"
	// Reserve comes before the upload of a bundle.
	Reserve Verb = "reserve"
	// Finish comes after that upload.
	Finish Verb = "finish"
	// Self is what a program asks of its own API.
	Self Verb = "self"
	// Meter records a tenant's usage.
	Meter Verb = "meter"
)

// Queries.
const (
	Get     Verb = "get"
	List    Verb = "list"
	History Verb = "history"
	// Changes takes no kind: roost.query.<tenant>.changes.
	Changes Verb = "changes"
	// Components gives a page of an application's components.
	Components Verb = "components"
	// Survey asks the writer who waits in a pool's queues.
	Survey Verb = "survey"
)

// What a worker serves, over HTTP only.
const (
	Logs   Verb = "logs"
	Attach Verb = "attach"
	Exec   Verb = "exec"
	Files  Verb = "files"
)
