package subjects

// Commands for an actor's holds, times and snapshots.
const (
	Hold     Verb = "hold"
	Schedule Verb = "schedule"
	Snapshot Verb = "snapshot"
	Salvage  Verb = "salvage"
)

// Commands that only the server's own parts send: what a program asks at its door, and the count of a tenant's usage.
const (
	Self  Verb = "self"
	Meter Verb = "meter"
)

// HeaderCaller tells a program which actor calls it, as tenant/name. Only Roost can set it.
const HeaderCaller = "Roost-Caller"
