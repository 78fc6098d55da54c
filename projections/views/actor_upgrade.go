package views

import (
	v1 "github.com/roost/roost/proto/roost/v1"
)

// An upgrade is pending while the spec names another template than the one that the actor's data is from.
// status.upgrade holds that one, the template that is being started, and what a revert could go back to.

func (c actorChange) onUpdated(e *v1.ActorUpdated) {
	data := c.actor.DataTemplate()
	c.actor.Metadata.Labels, c.actor.Metadata.Annotations, c.actor.Spec = e.GetLabels(), e.GetAnnotations(), e.GetSpec()
	c.GivenSecrets = c.GetGivenSecrets() || len(e.GetSpec().SecretNames()) > 0
	c.setDataTemplate(data)
}

func (c actorChange) onRestartRequested(*v1.ActorRestartRequested) {
	c.Restarting, c.Killed = true, false
}

// upgrade returns status.upgrade for a change, and makes it if there is none.
func (c actorChange) upgrade() *v1.UpgradeStatus {
	if c.GetUpgrade() == nil {
		c.Upgrade = &v1.UpgradeStatus{}
	}
	return c.GetUpgrade()
}

// setStartingTemplate notes the template that is being started over the data for the first time. "" means none.
func (c actorChange) setStartingTemplate(template string) {
	if template != c.GetUpgrade().GetStarting() {
		c.upgrade().Starting = template
	}
}

// setDataTemplate notes the template that the actor's data is from.
func (c actorChange) setDataTemplate(template string) {
	pendingFrom := template
	if template == c.actor.GetSpec().GetTemplate() {
		pendingFrom = ""
	}
	if pendingFrom != c.GetUpgrade().GetPendingFrom() {
		c.upgrade().PendingFrom = pendingFrom
	}
}

// finishUpgrade is for a program that has started. If it is a new template's, the data is that template's from here on.
func (c actorChange) finishUpgrade() {
	upgrade := c.GetUpgrade()
	if upgrade.GetStarting() == "" {
		return
	}
	upgrade.PreviousTemplate, upgrade.PreviousSnapshot = c.actor.DataTemplate(), c.GetLatestSnapshot()
	c.setDataTemplate(upgrade.GetStarting())
	upgrade.Starting = ""
	c.Crashes = 0 // those were the old program's
}

// normalizeUpgrade forgets a previous template that the actor is back on, and drops a status.upgrade that says nothing.
func (c actorChange) normalizeUpgrade() {
	upgrade := c.GetUpgrade()
	if upgrade == nil {
		return
	}
	if upgrade.GetPreviousTemplate() == c.actor.DataTemplate() {
		upgrade.PreviousTemplate, upgrade.PreviousSnapshot = "", ""
	}
	if upgrade.GetPendingFrom() == "" && upgrade.GetStarting() == "" && upgrade.GetPreviousTemplate() == "" {
		c.Upgrade = nil
	}
}
