package subjects

const (
	// Restart starts an actor's program afresh.
	Restart Verb = "restart"
	// Upgrade starts a roll-out. It names no actor.
	Upgrade Verb = "upgrade"
	// Reserve is the server's own, before the upload of a bundle.
	Reserve Verb = "reserve"
	// Finish is the server's own, after it.
	Finish Verb = "finish"
)
