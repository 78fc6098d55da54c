package views

import (
	"cmp"

	"google.golang.org/protobuf/proto"

	"github.com/roost/roost/proto/kinds"
	v1 "github.com/roost/roost/proto/roost/v1"
)

// TemplateHeirs counts the actors that do not run a template, and could be reverted to it.
func (s State) TemplateHeirs(tenant, name string) int {
	return s.Count(kinds.Actor, "before/"+ofTemplate(tenant, name))
}

// Rollouts returns the roll-outs that are running.
func (s State) Rollouts() []*v1.Operation {
	return listed[*v1.Operation](s, kinds.Operation, rollingOut)
}

// RolloutsIn counts those of one tenant.
func (s State) RolloutsIn(tenant string) int {
	return s.Count(kinds.Operation, rollingOut+"/"+Mark(tenant))
}

const rollingOut Mark = "rollout"

func operationMarks(operation *v1.Operation) Marks {
	if operation.GetSpec().GetRollout() == nil || operation.GetStatus().GetState() != v1.Operation_RUNNING {
		return Marks{}
	}
	return Marks{Listed: []Mark{rollingOut}, Counted: []Mark{rollingOut + "/" + Mark(operation.GetSpec().GetTenant())}}
}

// addUpgradeMarks keeps the templates that an actor has beside its spec's.
func addUpgradeMarks(marks *Marks, actor *v1.Actor) {
	tenant, upgrade := actor.GetMetadata().GetTenant(), actor.GetStatus().GetUpgrade()
	if upgrade == nil {
		return
	}
	current, wanted := actor.CurrentTemplate(), actor.GetSpec().GetTemplate()
	if owner, name := v1.SplitTemplate(tenant, current); current != wanted {
		if marks.Counted = append(marks.Counted, ofTemplate(owner, name)); owner != tenant {
			marks.Counted = append(marks.Counted, borrowsFrom(owner))
		}
	}
	for _, before := range []string{upgrade.GetPendingFrom(), upgrade.GetPreviousTemplate()} {
		if before != "" && before != current && before != wanted {
			marks.Counted = append(marks.Counted, "before/"+ofTemplate(v1.SplitTemplate(tenant, before)))
		}
	}
}

// noteUpgrade follows which template an actor's data is from. It sees the actor as it was before the event.
func noteUpgrade(actor *v1.Actor, event proto.Message) {
	s, data, wanted := actor.GetStatus(), actor.DataTemplate(), actor.GetSpec().GetTemplate()
	u := cmp.Or(s.GetUpgrade(), &v1.UpgradeStatus{})
	switch e := event.(type) {
	case *v1.ActorUpdated:
		wanted, s.GivenSecrets = e.GetSpec().GetTemplate(), s.GetGivenSecrets() || len(e.GetSpec().SecretNames()) > 0
	case *v1.ActorRestartRequested:
		s.Restarting = true
	case *v1.ActorPlaced:
		u.Starting = e.GetTemplate()
	case *v1.ActorStarted:
		if u.GetStarting() != "" {
			u.PreviousTemplate, u.PreviousSnapshot, data = data, s.GetLatestSnapshot(), u.GetStarting()
			s.Crashes = 0 // from here on they are the new program's
		}
		u.Starting, s.Restarting = "", false
	case *v1.ActorSuspended:
		u.Starting = ""
	case *v1.ActorCrashed, *v1.ActorResumeAbandoned:
		u.Starting, s.Restarting = "", false
	case *v1.ActorRevertStarted:
		if u.Starting, s.Restarting = "", false; e.GetTemplate() != "" {
			data, wanted, actor.Spec.Template, s.LatestSnapshot = e.GetTemplate(), e.GetTemplate(), e.GetTemplate(), e.GetSnapshot()
		}
	}
	if u.PendingFrom = ""; data != wanted {
		u.PendingFrom = data
	}
	if u.GetPreviousTemplate() == data {
		u.PreviousTemplate, u.PreviousSnapshot = "", ""
	}
	if s.Upgrade = u; u.GetPendingFrom() == "" && u.GetStarting() == "" && u.GetPreviousTemplate() == "" {
		s.Upgrade = nil
	}
}
