// Package subjects holds the API's NATS subjects, headers and verbs.
package subjects

import (
	"cmp"

	"github.com/roost/roost/proto/kinds"
)

// The roots of the API's subjects.
const (
	CommandRoot = "roost.cmd."
	QueryRoot   = "roost.query."
	ChangeRoot  = "roost.changes."
)

// ChangeStream is the JetStream stream that holds the changes.
const ChangeStream = "ROOST_CHANGES"

// NoTenant stands in the tenant's place for a global kind, or for all tenants.
const NoTenant = "_"

// Headers, the same over NATS and HTTP.
const (
	HeaderCommandID   = "Roost-Command-Id"
	HeaderContentType = "Content-Type"
	HeaderTraceparent = "Traceparent"
	// HeaderError holds the code of an error reply, so that a binary one can be
	// told from a bare object.
	HeaderError = "Roost-Error"
	// HeaderActor and HeaderToken are the router's.
	HeaderActor = "Roost-Actor"
	HeaderToken = "Roost-Token"
	// HeaderLogDropped says how many bytes rotation has taken from the start of a log.
	HeaderLogDropped = "Roost-Log-Dropped"
)

// Verb is the last word of a command's or query's subject.
type Verb string

// Commands that callers send.
const (
	Create  Verb = "create"
	Delete  Verb = "delete"
	Resume  Verb = "resume"
	Suspend Verb = "suspend"
	Pause   Verb = "pause"
	Revert  Verb = "revert"
	Fork    Verb = "fork"
	Drain   Verb = "drain"
	Update  Verb = "update"
	Stop    Verb = "stop"
	Scale   Verb = "scale"
	Acquire Verb = "acquire"
	Renew   Verb = "renew"
	Release Verb = "release"
	Cancel  Verb = "cancel"
	Reset   Verb = "reset"
)

// Commands that only the server's own parts send.
const (
	Register  Verb = "register"
	Place     Verb = "place"
	Report    Verb = "report"
	Wake      Verb = "wake"
	Evacuate  Verb = "evacuate"
	Expire    Verb = "expire"
	Reconcile Verb = "reconcile"
	Tend      Verb = "tend"
	Sync      Verb = "sync"
	Import    Verb = "import"
	// Poll is an acquire by Boskos's rules.
	Poll Verb = "poll"
)

// Queries.
const (
	Get     Verb = "get"
	List    Verb = "list"
	History Verb = "history"
	// Changes takes no kind: roost.query.<tenant>.changes.
	Changes Verb = "changes"
)

// Reads that a worker answers, over HTTP only.
const (
	Logs   Verb = "logs"
	Attach Verb = "attach"
)

// Command is the subject of a command. Tenant is empty for a global kind.
func Command(tenant string, kind kinds.Kind, verb Verb) string {
	return CommandRoot + TenantWord(tenant) + "." + string(kind) + "." + string(verb)
}

// Query is the subject of a query. An empty tenant means all of them.
func Query(tenant string, kind kinds.Kind, verb Verb) string {
	if kind == "" {
		return QueryRoot + TenantWord(tenant) + "." + string(verb)
	}
	return QueryRoot + TenantWord(tenant) + "." + string(kind) + "." + string(verb)
}

// Change is the subject on which an object's changes appear.
func Change(ref kinds.Ref) string {
	return ChangeRoot + TenantWord(ref.Tenant) + "." + string(ref.Kind) + "." + ref.Name
}

// TenantWord is how a subject or a command's path spells a tenant.
func TenantWord(tenant string) string { return cmp.Or(tenant, NoTenant) }

// TenantOf reverses TenantWord.
func TenantOf(word string) string {
	if word == NoTenant {
		return ""
	}
	return word
}
