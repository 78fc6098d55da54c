package subjects

const (
	// Restart starts an actor's program afresh.
	Restart Verb = "restart"
	// Upgrade starts a roll-out. It names no actor.
	Upgrade Verb = "upgrade"
	// Reserve and Finish are the server's own, around the upload of a bundle.
	Reserve Verb = "reserve"
	Finish  Verb = "finish"
)
