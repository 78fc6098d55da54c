package backup

import (
	"fmt"
	"strings"
	"time"

	"github.com/roost/roost/proto/kinds"
	v1 "github.com/roost/roost/proto/roost/v1"
)

// These keep a manifest within maxSmallEntryBytes, and a message readable.
const (
	maxNamedActors = 32
	maxReasonBytes = 240
)

// Unsaved lists the actors whose newest work a backup lacks.
type Unsaved struct {
	// Actors has the first of them, and Count counts all.
	Actors []UnsavedActor `json:"actors,omitempty"`
	Count  uint32         `json:"count"`
}

// UnsavedActor is one of them.
type UnsavedActor struct {
	Tenant string `json:"tenant"`
	Name   string `json:"name"`
	Reason string `json:"reason"`
}

// Add counts an actor, and names it unless the list is full.
func (u *Unsaved) Add(actor kinds.Ref, reason string) {
	u.Count++
	if len(u.Actors) == maxNamedActors {
		return
	}
	if len(reason) > maxReasonBytes {
		reason = strings.ToValidUTF8(reason[:maxReasonBytes], "") + "…"
	}
	u.Actors = append(u.Actors, UnsavedActor{Tenant: actor.Tenant, Name: actor.Name, Reason: reason})
}

// Report returns the list and the count as the API has them.
func (u *Unsaved) Report() (actors []*v1.UnsavedActor, count uint32) {
	for _, actor := range u.Actors {
		actors = append(actors, &v1.UnsavedActor{Tenant: actor.Tenant, Name: actor.Name, Reason: actor.Reason})
	}
	return actors, u.Count
}

func (u *Unsaved) String() string {
	var parts []string
	for _, actor := range u.Actors {
		parts = append(parts, fmt.Sprintf("%s/%s (%s)", actor.Tenant, actor.Name, actor.Reason))
	}
	if more := int(u.Count) - len(u.Actors); more > 0 {
		parts = append(parts, fmt.Sprintf("and %d more", more))
	}
	return strings.Join(parts, ", ")
}

// Saves says how saving the actors for a backup went.
type Saves struct {
	// Began is the log's time before the first save.
	Began   time.Time `json:"began"`
	Unsaved Unsaved   `json:"unsaved"`
}

// Lacks reports whether the backup may lack work that an actor did before it began. The actor is
// as the backup's last commit left it. Nil saves are those of a backup that has saved no actor.
func (s *Saves) Lacks(actor *v1.Actor) bool {
	status := actor.GetStatus()
	switch {
	case !hasUnsavedData(actor):
		return false
	case s == nil:
		return true
	case status.GetSaveTime().AsTime().After(s.Began):
		return false
	}
	for _, named := range s.Unsaved.Actors {
		if kinds.Actor.Ref(named.Tenant, named.Name) == kinds.RefOf(actor) {
			return true
		}
	}
	// If the list is whole, the actor had no unsaved data when the backup began.
	return int(s.Unsaved.Count) > len(s.Unsaved.Actors)
}
