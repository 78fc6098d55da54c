package boskos

import (
	"maps"
	"time"

	v1 "github.com/roost/roost/proto/roost/v1"
)

// Resource is an item as Boskos writes it.
type Resource struct {
	Type       string     `json:"type"`
	Name       string     `json:"name"`
	State      string     `json:"state"`
	Owner      string     `json:"owner"`
	LastUpdate time.Time  `json:"lastupdate"`
	UserData   UserData   `json:"userdata"`
	Expiration *time.Time `json:"expiration-date,omitempty"`
}

// UserData is the key-value data of a resource. In an update, an empty value deletes its key.
type UserData map[string]string

// ResourceOf converts an item.
func ResourceOf(item *v1.Item) Resource {
	status := item.GetStatus()
	resource := Resource{
		Type: status.GetType(), Name: item.GetMetadata().GetName(), State: status.GetPhase(), Owner: status.GetOwner(),
		LastUpdate: status.GetTouchTime().AsTime(), UserData: UserData{},
	}
	maps.Copy(resource.UserData, status.GetUserData())
	if expires := status.GetExpireTime(); expires != nil {
		resource.Expiration = new(expires.AsTime())
	}
	return resource
}

// leased converts an item for its holder. An actor's address goes into the user data, since the protocol has no field for it.
func leased(item *v1.Item) Resource {
	resource := ResourceOf(item)
	if address := item.GetStatus().GetAddress(); address != "" {
		resource.UserData["address"] = address
	}
	return resource
}
