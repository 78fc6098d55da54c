package boskos

import (
	"encoding/json"
	"errors"
	"io"
	"maps"
	"net/http"
	"slices"
	"strings"
	"time"

	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/types/known/durationpb"

	"github.com/roost/roost/commands/access"
	"github.com/roost/roost/projections/views"
	"github.com/roost/roost/proto/apierr"
	"github.com/roost/roost/proto/codec"
	"github.com/roost/roost/proto/kinds"
	v1 "github.com/roost/roost/proto/roost/v1"
	"github.com/roost/roost/proto/subjects"
	"github.com/roost/roost/proto/syntax/names"
)

const allRequired = "all of them must be set in the request."

func anyMissing(values ...string) bool { return slices.Contains(values, "") }

func (h *handler) poolOf(itemType string) kinds.Ref {
	return kinds.Pool.Ref(h.config.Tenant, names.OfType(itemType))
}

func (h *handler) acquire(c call) answer {
	const prefix = "Acquire failed: "
	itemType, state, dest, owner, id := c.get("type"), c.get("state"), c.get("dest"), c.get("owner"), c.get("request_id")
	if anyMissing(itemType, state, dest, owner) {
		return refusal(http.StatusBadRequest, "Bad request: Type: %s, state: %s, dest: %s, owner: %s, %s",
			itemType, state, dest, owner, allRequired)
	}
	ref, reply := h.poolOf(itemType), &v1.PoolReply{}
	request := &v1.AcquirePoolRequest{Name: ref.Name, Owner: owner, Phase: state, Dest: dest, RequestId: id}
	err := h.senderFor(c).Call(c.Context(), ref, subjects.Poll, request, reply)
	switch reason := apierr.From(err).GetReason(); {
	case err == nil:
		h.metrics.acquired(itemType, state, dest, id != "", reply.GetWaited().AsDuration())
		return success(leased(reply.GetItem()), plainText, "")
	case reason == v1.Error_NO_ITEM:
		return noneAvailable(prefix, itemType)
	case reason == v1.Error_EMPTY_POOL || apierr.Code(err) == v1.Error_NOT_FOUND:
		return refusal(http.StatusNotFound, "%sresource type %q does not exist", prefix, itemType)
	default:
		return failure(prefix, err)
	}
}

// acquireByState takes all of the names or none. Boskos keeps what it found, and does not say so.
func (h *handler) acquireByState(c call) answer {
	const prefix = "AcquireByState: "
	state, dest, owner, list := c.get("state"), c.get("dest"), c.get("owner"), c.get("names")
	if anyMissing(state, dest, owner, list) {
		return refusal(http.StatusBadRequest, "state: %s, dest: %s, owner: %s, names: %s - %s", state, dest, owner, list, allRequired)
	}
	wanted := slices.Compact(slices.Sorted(strings.SplitSeq(list, ",")))
	if slices.ContainsFunc(wanted, func(name string) bool { return kinds.Item.CheckName(name) != nil }) {
		return noneAvailable(prefix, state)
	}
	request, reply := &v1.AcquireItemRequest{Name: wanted[0], Others: wanted[1:], Owner: owner, Phase: state, Dest: dest}, &v1.ItemReply{}
	err := h.senderFor(c).Call(c.Context(), kinds.Item.Ref(h.config.Tenant, wanted[0]), subjects.Poll, request, reply)
	if code := apierr.Code(err); code == v1.Error_NOT_FOUND || code == v1.Error_FAILED_PRECONDITION {
		return noneAvailable(prefix, state)
	} else if err != nil {
		return failure(prefix, err)
	}
	var resources []Resource
	for _, item := range reply.GetItems() {
		resources = append(resources, leased(item))
	}
	return success(resources, plainText, "\n")
}

func (h *handler) release(c call) answer {
	name, dest, owner := c.get("name"), c.get("dest"), c.get("owner")
	if anyMissing(name, dest, owner) {
		return refusal(http.StatusBadRequest, "Name: %s, dest: %s, owner: %s, %s", name, dest, owner, allRequired)
	}
	request := &v1.ReleaseItemRequest{Name: name, Owner: owner, Dest: dest}
	return h.asHolder(c, subjects.Release, request, "Done failed: "+name+" - "+dest+" (from "+owner+"): ")
}

func (h *handler) update(c call) answer {
	name, owner, state := c.get("name"), c.get("owner"), c.get("state")
	if anyMissing(name, owner, state) {
		return refusal(http.StatusBadRequest, "Name: %s, owner: %s, state : %s, %s", name, owner, state, allRequired)
	}
	controller := http.NewResponseController(c.w)
	var changes UserData
	err := controller.SetReadDeadline(time.Now().Add(h.config.BodyTimeout))
	if err == nil {
		err = json.NewDecoder(http.MaxBytesReader(c.w, c.Body, codec.MaxBodyBytes)).Decode(&changes)
	}
	if err != nil && !errors.Is(err, io.EOF) {
		// The JSON error names the Go type, so that is replaced by the name it has in Boskos.
		return refusal(http.StatusBadRequest, "%s", strings.Replace(err.Error(), "boskos.UserData", "common.UserDataMap", 1))
	}
	request := &v1.RenewItemRequest{Name: name, Owner: owner, Phase: state, UserData: changes}
	return h.asHolder(c, subjects.Renew, request, "Update failed: "+name+" - "+state+" ("+owner+"): ")
}

type holderRequest interface {
	proto.Message
	GetName() string
	GetOwner() string
}

// asHolder sends a command that only an item's holder may give.
func (h *handler) asHolder(c call, verb subjects.Verb, request holderRequest, prefix string) answer {
	if kinds.Item.CheckName(request.GetName()) != nil {
		return noneAvailable(prefix, request.GetName())
	}
	err := h.senderFor(c).Send(c.Context(), h.config.Tenant, kinds.Item, verb, request)
	switch refused := apierr.From(err); {
	case err == nil:
		return done
	case refused.GetReason() == v1.Error_NOT_THE_HOLDER:
		return refusal(http.StatusUnauthorized, "%sowner mismatch request by %s, currently owned by %s",
			prefix, request.GetOwner(), refused.GetFound())
	case refused.GetReason() == v1.Error_OTHER_PHASE:
		return refusal(http.StatusConflict, "%sstate mismatch - expected %s, current %s", prefix, refused.GetFound(), c.get("state"))
	case apierr.Code(err) == v1.Error_NOT_FOUND:
		return noneAvailable(prefix, request.GetName())
	default:
		return failure(prefix, err)
	}
}

// maxResetSteps ends a reset that new leases keep going. Each step resets hundreds of items.
const maxResetSteps = 1000

func (h *handler) reset(c call) answer {
	itemType, state, expire, dest := c.get("type"), c.get("state"), c.get("expire"), c.get("dest")
	if anyMissing(itemType, state, expire, dest) {
		return refusal(http.StatusBadRequest, "Type: %s, state: %s, expire: %s, dest: %s, %s", itemType, state, expire, dest, allRequired)
	}
	age, err := time.ParseDuration(expire)
	if err != nil {
		return refusal(http.StatusBadRequest, "%v", err)
	}
	ref, owners := h.poolOf(itemType), map[string]string{}
	for step, more := 0, true; more && step < maxResetSteps; step++ {
		reply := &v1.PoolReply{}
		request := &v1.ResetPoolRequest{Name: ref.Name, Phase: state, Expire: durationpb.New(age), Dest: dest}
		err := h.senderFor(c).Call(c.Context(), ref, subjects.Reset, request, reply)
		if err != nil && apierr.Code(err) != v1.Error_NOT_FOUND {
			return failure("could not reset states: ", err)
		}
		maps.Copy(owners, reply.GetReaped())
		more = reply.GetMore()
	}
	return success(owners, plainText, "")
}

type counts struct {
	Type    string            `json:"type"`
	Current map[string]uint32 `json:"current"`
	Owners  map[string]uint32 `json:"owner"`
}

func (h *handler) metric(c call) answer {
	found := counts{Type: c.get("type")}
	if found.Type == "" {
		return refusal(http.StatusBadRequest, "Type must be set in the request.")
	}
	ref := h.poolOf(found.Type)
	if err := h.config.Store.Current(c.Context()); err != nil {
		return failure("", err)
	}
	if err := access.Check(h.config.Store, access.From(c.Context()), access.Read, ref); err != nil {
		return failure("", err)
	}
	err := h.config.Store.Read(func(s views.State) {
		found.Current, found.Owners = s.Phases(ref), s.Owners(ref)
		if available := s.PoolSize(ref) - s.CountItems(ref, views.LeasedItems); available > 0 {
			found.Owners[""] = uint32(available)
		}
	})
	switch {
	case err != nil:
		return failure("", err)
	case len(found.Current) == 0:
		return noneAvailable("", found.Type)
	default:
		return success(found, "application/json", "")
	}
}
