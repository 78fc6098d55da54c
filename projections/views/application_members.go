package views

import (
	"maps"
	"slices"

	"google.golang.org/protobuf/proto"

	"github.com/roost/roost/proto/kinds"
	v1 "github.com/roost/roost/proto/roost/v1"
)

// A fold's keys follow from one object. Membership follows from two, so the code here keeps its keys, event by event:
//
//   - for each component, an index of the applications that hold it;
//   - for each application, an ordered index of its members, by kind and name;
//   - for each application and each member status, a bucket: a counter and an ordered index of the members that have it.

func applicationsHolding(component kinds.Ref) Key {
	return Key("holds/" + component.Tenant + "/" + string(component.Kind) + "/" + component.Name)
}

// MembersOf is the ordered index of an application's components. ComponentAt reads its entries.
func MembersOf(app kinds.Ref) Key { return Key("members/" + app.Tenant + "/" + app.Name) }

func bucketsOf(app kinds.Ref) Key { return Key("bucket/" + app.Tenant + "/" + app.Name + "/") }

func (st memberStatus) bucketIn(app kinds.Ref) Key {
	return bucketsOf(app) + Key(st.state.String()+"/"+string(st.depends))
}

// entryOf scores a component by its kind. The entry names it as an application, since the indexes belong to that kind.
func entryOf(component kinds.Ref) Entry {
	return Entry{Score: int64(slices.Index(kinds.Components(), component.Kind)), Ref: kinds.Application.Ref(component.Tenant, component.Name)}
}

// ComponentAt reverses entryOf.
func ComponentAt(entry Entry) kinds.Ref {
	return kinds.Components()[entry.Score].Ref(entry.Ref.Tenant, entry.Ref.Name)
}

// Members returns up to limit of an application's components, after one unless that is the zero Ref.
func (s State) Members(app, after kinds.Ref, limit int) (members []kinds.Ref) {
	for _, entry := range s.IndexAfter(kinds.Application, MembersOf(app), entryOf(after), limit) {
		members = append(members, ComponentAt(entry))
	}
	return members
}

// IsMember reports whether a component has joined an application.
func (s State) IsMember(app, component kinds.Ref) bool {
	return slices.Contains(s.applicationsWith(applicationsHolding(component)), app)
}

// Selects reports whether an application's selector finds an object, which may be nil. It finds
// neither the application itself nor its core.
func Selects(app *v1.Application, object kinds.Object) bool {
	if object == nil {
		return false
	}
	ref, spec := kinds.RefOf(object), app.GetSpec()
	return ref != kinds.RefOf(app) && (ref.Kind != kinds.Executable || ref.Name != spec.GetCore()) &&
		spec.GetSelector().Matches(string(ref.Kind), selectableLabels(object))
}

// selectableLabels hides what serves no more, or never did: a replica that was replaced, and
// the actor that makes a golden snapshot.
func selectableLabels(object kinds.Object) map[string]string {
	switch o := object.(type) {
	case nil:
		return nil
	case *v1.Executable:
		if o.GetStatus().GetReplica().GetInactive() {
			return nil
		}
	case *v1.Actor:
		if o.GetStatus().GetGolden() {
			return nil
		}
	}
	return object.GetMetadata().GetLabels()
}

// rollUp carries one event over to the applications that it concerns.
type rollUp struct {
	txn   Txn
	state State
	event proto.Message
	// was has the event's object and, for a replica, its set, as they stood before it.
	was []memberSnapshot
}

// memberSnapshot is a component at one moment. Its object is nil if it does not exist.
type memberSnapshot struct {
	ref    kinds.Ref
	object kinds.Object
	memberStatus
}

// beginRollUp is the Observe of the applications' fold. A tenant without applications costs it one cached counter.
func beginRollUp(txn Txn, ref kinds.Ref, object kinds.Object, event proto.Message) (finish func()) {
	state := State{txn}
	if !slices.Contains(kinds.Components(), ref.Kind) || ref.Kind != kinds.Application && state.CountInTenant(ref.Tenant, kinds.Application) == 0 {
		return nil
	}
	r := rollUp{txn: txn, state: state, event: event}
	r.was = append(r.was, r.snapshotOf(ref))
	if run, ok := object.(*v1.Executable); ok && run.GetStatus().GetReplica() != nil {
		r.was = append(r.was, r.snapshotOf(kinds.ReplicaSet.Ref(ref.Tenant, run.GetStatus().GetReplica().GetSet())))
	}
	return r.finish
}

func (r rollUp) snapshotOf(ref kinds.Ref) memberSnapshot {
	object := r.state.Get(ref)
	return memberSnapshot{ref, object, r.state.memberStatusOf(object)}
}

// finish applies the difference that the event made. It costs the same however many components the applications have.
func (r rollUp) finish() {
	for _, was := range r.was {
		now := r.snapshotOf(was.ref)
		r.moveBetweenBuckets(was, now)
		if (was.object == nil) != (now.object == nil) || !maps.Equal(selectableLabels(was.object), selectableLabels(now.object)) {
			r.reselect(now)
		}
		switch was.ref.Kind {
		case kinds.Executable:
			r.markDirty(r.state.applicationsWith(withCore(was.ref.Tenant, was.ref.Name))...)
		case kinds.Application:
			r.followApplication(was.ref)
		default:
		}
	}
}

func (r rollUp) moveBetweenBuckets(was, now memberSnapshot) {
	moved := was.state != now.state || was.depends != now.depends
	// The message of a component that is not ready is part of the status, and so is where a set's replicas are.
	if !moved && now.state == v1.Application_READY && now.depends != dependsOnReplicas {
		return
	}
	for _, app := range r.state.applicationsWith(applicationsHolding(was.ref)) {
		if moved {
			r.setInBucket(app, was, false)
			r.setInBucket(app, now, true)
		}
		r.markDirty(app)
	}
}

// reselect has a component join and leave by its labels. One that is declared joins in the scan.
func (r rollUp) reselect(now memberSnapshot) {
	tenant := now.ref.Tenant
	for _, ref := range r.state.applicationsWith(applicationsHolding(now.ref)) {
		app := r.state.Application(tenant, ref.Name)
		if !Selects(app, now.object) && !app.GetSpec().Declares(string(now.ref.Kind), now.ref.Name) {
			r.setMember(ref, now, false)
			r.markDirty(ref)
		}
	}
	labels := selectableLabels(now.object)
	for _, key := range slices.Sorted(maps.Keys(labels)) {
		for _, ref := range r.state.applicationsWith(selecting(tenant, key+"="+labels[key])) {
			if app := r.state.Application(tenant, ref.Name); Selects(app, now.object) && !app.GetStatus().GetDeleting() {
				r.setMember(ref, now, true)
				r.markDirty(ref)
			}
		}
	}
}

func (r rollUp) followApplication(app kinds.Ref) {
	switch e := r.event.(type) {
	case *v1.ApplicationObserved:
	case *v1.ApplicationSurveyed:
		for _, component := range e.GetLeft() {
			r.setMember(app, r.snapshotOf(ComponentRef(app.Tenant, component)), false)
		}
		for _, component := range e.GetJoined() {
			r.setMember(app, r.snapshotOf(ComponentRef(app.Tenant, component)), true)
		}
		// The controller takes the steps between the first and the last, a commit for each.
		if e.GetNext() == nil {
			r.markDirty(app)
		}
	default:
		r.markDirty(app)
		r.markDirty(r.state.Dependants(app)...)
	}
}

// ComponentRef names the object that a reference in a tenant stands for.
func ComponentRef(tenant string, component *v1.ComponentReference) kinds.Ref {
	return kinds.Kind(component.KindWord()).Ref(tenant, component.GetName())
}

// setMember makes a component a member or not, if it is not so already.
func (r rollUp) setMember(app kinds.Ref, component memberSnapshot, member bool) {
	if r.state.IsMember(app, component.ref) == member {
		return
	}
	r.txn.SetIndexed(applicationsHolding(component.ref), app, member)
	r.txn.AddToCount(kinds.Application, applicationsHolding(component.ref), oneIf(member))
	r.txn.SetOrdered(MembersOf(app), entryOf(component.ref), member)
	r.setInBucket(app, component, member)
}

func (r rollUp) setInBucket(app kinds.Ref, component memberSnapshot, present bool) {
	bucket := component.bucketIn(app)
	r.txn.AddToCount(kinds.Application, bucket, oneIf(present))
	r.txn.SetOrdered(bucket, entryOf(component.ref), present)
}

func oneIf(added bool) int {
	if added {
		return 1
	}
	return -1
}

func (r rollUp) markDirty(apps ...kinds.Ref) {
	for _, app := range apps {
		r.txn.MarkDirty(app)
	}
}
