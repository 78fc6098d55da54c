package roostv1

import "slices"

// AutomaticSnapshots are those that are neither pinned nor the way back from an upgrade, oldest first.
func (x *ActorStatus) AutomaticSnapshots() []string {
	return slices.DeleteFunc(slices.Clone(x.GetSnapshots()), func(name string) bool {
		return name == x.GetUpgrade().GetPreviousSnapshot() || x.Pin(name) != PinnedSnapshot_REASON_UNSPECIFIED
	})
}

// OlderAutomaticSnapshots are those of them that the actor does not wake from.
func (x *ActorStatus) OlderAutomaticSnapshots() []string {
	return slices.DeleteFunc(x.AutomaticSnapshots(), func(name string) bool { return name == x.GetLatestSnapshot() })
}
