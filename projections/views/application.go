package views

import (
	"maps"
	"slices"

	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/types/known/timestamppb"

	"github.com/roost/roost/proto/kinds"
	v1 "github.com/roost/roost/proto/roost/v1"
)

// Applications is the fold of applications.
func Applications(check WakeCheck) Fold {
	fold := foldOf(newApplication, updateApplication, applicationKeys)
	fold.Observe = beginRollUp
	fold.Complete = func(s State, object kinds.Object) {
		if app, ok := object.(*v1.Application); ok {
			s.Evaluator(check).refresh(app)
		}
	}
	return fold
}

// Application reads one application.
func (s State) Application(tenant, name string) *v1.Application {
	return get[*v1.Application](s, kinds.Application.Ref(tenant, name))
}

// ApplicationsOf names a tenant's applications.
func (s State) ApplicationsOf(tenant string) []kinds.Ref {
	return s.applicationsWith(inTenant(tenant))
}

// Dependants names the applications whose spec.parent is the given one, which need not exist.
func (s State) Dependants(parent kinds.Ref) []kinds.Ref { return s.applicationsWith(childOf(parent)) }

// SelectableApplications names those that have the first of the labels that a selector asks for.
func (s State) SelectableApplications(tenant string, selector *v1.ComponentSelector) []kinds.Ref {
	if !selector.Covers(string(kinds.Application)) {
		return nil
	}
	return s.applicationsWith(labelled(tenant, indexedLabel(selector)))
}

// applicationsWith asks the counter first, since the answer is nearly always none and counters are cached.
func (s State) applicationsWith(key Key) []kinds.Ref {
	if s.Count(kinds.Application, key) == 0 {
		return nil
	}
	return s.Indexed(kinds.Application, key)
}

func childOf(parent kinds.Ref) Key      { return Key("parent/" + parent.Tenant + "/" + parent.Name) }
func withCore(tenant, name string) Key  { return Key("core/" + tenant + "/" + name) }
func labelled(tenant, pair string) Key  { return Key("label/" + tenant + "/" + pair) }
func selecting(tenant, pair string) Key { return Key("selects/" + tenant + "/" + pair) }

// indexedLabel is the one label under which a selector is indexed.
func indexedLabel(selector *v1.ComponentSelector) string {
	labels := selector.GetMatchLabels()
	key := slices.Min(slices.Collect(maps.Keys(labels)))
	return key + "=" + labels[key]
}

func applicationKeys(app *v1.Application) Keys {
	tenant, spec := app.GetMetadata().GetTenant(), app.GetSpec()
	var keys []Key
	if spec.GetParent() != "" {
		keys = append(keys, childOf(kinds.Application.Ref(tenant, spec.GetParent())))
	}
	if spec.GetCore() != "" {
		keys = append(keys, withCore(tenant, spec.GetCore()))
	}
	if spec.GetSelector() != nil {
		keys = append(keys, selecting(tenant, indexedLabel(spec.GetSelector())))
	}
	for key, value := range app.GetMetadata().GetLabels() {
		keys = append(keys, labelled(tenant, key+"="+value))
	}
	return Keys{Indexed: append(slices.Clone(keys), inTenant(tenant)), Counted: keys}
}

func newApplication(e *v1.ApplicationCreated) *v1.Application {
	app := &v1.Application{Metadata: &v1.Metadata{Labels: e.GetLabels(), Annotations: e.GetAnnotations()}, Spec: e.GetSpec()}
	restartScan(app, false, e.GetTime())
	return app
}

func updateApplication(app *v1.Application, event proto.Message) effect {
	switch e := event.(type) {
	case *v1.ApplicationUpdated:
		// Its parent may have listed it by its labels.
		relabelled := e.GetSpec().GetParent() != "" && !maps.Equal(e.GetLabels(), app.GetMetadata().GetLabels())
		if relabelled || !proto.Equal(e.GetSpec(), app.GetSpec()) {
			restartScan(app, false, e.GetTime())
		}
		app.Metadata.Labels, app.Metadata.Annotations, app.Spec = e.GetLabels(), e.GetAnnotations(), e.GetSpec()
	case *v1.ApplicationSurveyed:
		app.Status.Survey = e.GetNext()
	case *v1.ApplicationObserved:
		setApplicationStatus(app, proto.CloneOf(e.GetStatus()), e.GetTime())
	case *v1.ApplicationDeleteRequested:
		restartScan(app, true, e.GetTime())
	case *v1.ApplicationDeleted:
		return deleted
	default:
		return illegal
	}
	return updated
}

// restartScan makes an application PROGRESSING until a scan has found its components again.
func restartScan(app *v1.Application, deleting bool, time *timestamppb.Timestamp) {
	status := &v1.ApplicationStatus{
		State: v1.Application_PROGRESSING, Reason: "Surveying", Message: "its components are being found",
		Counts: &v1.ComponentCounts{}, Survey: &v1.ComponentSurvey{Stage: v1.ComponentSurvey_FORMER}, Deleting: deleting,
	}
	if deleting {
		status.Reason, status.Message = "Deleting", "it is being deleted"
	}
	setApplicationStatus(app, status, time)
}

var applicationConditions = []struct {
	name  string
	state v1.Application_State
}{
	{"Failed", v1.Application_FAILED},
	{"Orphaned", v1.Application_ORPHANED},
	{"Progressing", v1.Application_PROGRESSING},
	{v1.ConditionReady, v1.Application_READY},
}

// setApplicationStatus sets the status, with conditions that follow from it.
func setApplicationStatus(app *v1.Application, status *v1.ApplicationStatus, time *timestamppb.Timestamp) {
	former := app.GetStatus().GetConditions()
	for i, known := range applicationConditions {
		condition := &v1.Condition{
			Type: known.name, Status: v1.Condition_FALSE, Reason: status.GetReason(), Message: status.GetMessage(), LastTransitionTime: time,
		}
		if known.state == status.GetState() {
			condition.Status = v1.Condition_TRUE
		}
		if i < len(former) && former[i].GetStatus() == condition.GetStatus() {
			condition.LastTransitionTime = former[i].GetLastTransitionTime()
		}
		status.Conditions = append(status.Conditions, condition)
	}
	app.Status = status
}
