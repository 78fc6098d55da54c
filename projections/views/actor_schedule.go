package views

import (
	"slices"

	v1 "github.com/roost/roost/proto/roost/v1"
)

func (c actorChange) onHeld(e *v1.ActorHeld) { c.addHold(e.GetHold()) }

func (c actorChange) onReleased(e *v1.ActorReleased) { c.removeHolds(e.GetKeys()...) }

func (c actorChange) onWakeScheduled(e *v1.ActorWakeScheduled) {
	c.WakeTime, c.WakeHold = e.GetTime(), e.GetHold()
	c.WakeRetryTime, c.WakeDelays = nil, 0
}

func (c actorChange) onWakeReached(e *v1.ActorWakeReached) {
	c.WakeTime, c.WakeHold = nil, nil
	c.addHold(e.GetHold())
}

func (c actorChange) onWakeDelayed(e *v1.ActorWakeDelayed) {
	c.WakeRetryTime = e.GetRetryTime()
	c.WakeDelays++
	if c.GetFailure() == v1.Error_CODE_UNSPECIFIED {
		c.Message = e.GetMessage()
	}
}

func (c actorChange) onExpiryScheduled(e *v1.ActorExpiryScheduled) { c.ExpireTime = e.GetTime() }

// addHold replaces a hold with the same key.
func (c actorChange) addHold(hold *v1.Hold) {
	c.removeHolds(hold.GetKey())
	c.Holds = append(c.Holds, hold)
}

func (c actorChange) removeHolds(keys ...string) {
	c.Holds = slices.DeleteFunc(c.GetHolds(), func(hold *v1.Hold) bool { return slices.Contains(keys, hold.GetKey()) })
}
