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
	// HeaderLogPartial says why the newest part of an actor's log may be missing.
	HeaderLogPartial = "Roost-Log-Partial"
	// HeaderFileMode has the permissions of a file that is copied out, in octal.
	HeaderFileMode = "Roost-File-Mode"
	// HeaderCopySkipped names, percent-encoded, each of the first things that a copy out leaves behind.
	HeaderCopySkipped = "Roost-Copy-Skipped"
	// HeaderCaller tells a program which actor calls it, as tenant/name. Only Roost can set it.
	HeaderCaller = "Roost-Caller"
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
