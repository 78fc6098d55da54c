package client

import (
	"context"
	"iter"
	"strconv"
	"time"

	"google.golang.org/protobuf/proto"

	"github.com/roost/roost/proto/kinds"
	v1 "github.com/roost/roost/proto/roost/v1"
	"github.com/roost/roost/proto/subjects"
)

// Get reads one object, as in Get[*roostv1.Actor](ctx, c, "acme", "a1").
func Get[T kinds.Object](ctx context.Context, c *Client, tenant, name string) (T, error) {
	return GetAt[T](ctx, c, tenant, name, "")
}

// Page is part of a list. A watch after Position misses no later change.
type Page[T proto.Message] struct {
	Items    []T
	Position uint64
}

// List yields each page of the objects that request, which may be nil, selects.
// An empty tenant means all. A page may be empty before the last.
func List[T kinds.Object](ctx context.Context, c *Client, tenant string, request *v1.ListRequest) iter.Seq2[Page[T], error] {
	var none T
	return listAs[T](ctx, c, tenant, kinds.Of(none), request)
}

// ListKind is List for a kind that is known only at run time.
func (c *Client) ListKind(ctx context.Context, tenant string, kind kinds.Kind, request *v1.ListRequest) iter.Seq2[Page[kinds.Object], error] {
	return listAs[kinds.Object](ctx, c, tenant, kind, request)
}

func listAs[T kinds.Object](ctx context.Context, c *Client, tenant string, kind kinds.Kind, request *v1.ListRequest) iter.Seq2[Page[T], error] {
	return pages[T](request.GetPageToken(), func(token string) (list, error) {
		reply, _ := kind.ListType().New().Interface().(list)
		return reply, c.Query(ctx, tenant, kind, subjects.List, &v1.ListRequest{
			PageSize: request.GetPageSize(), PageToken: token, State: request.GetState(), LabelSelector: request.GetLabelSelector(),
		}, reply)
	})
}

// History yields each page of the events under an object's name, oldest first.
func (c *Client) History(ctx context.Context, ref kinds.Ref) iter.Seq2[Page[*v1.Change], error] {
	return pages[*v1.Change]("", func(token string) (list, error) {
		reply := &v1.ChangeList{}
		return reply, c.Query(ctx, ref.Tenant, ref.Kind, subjects.History, &v1.HistoryRequest{Name: ref.Name, PageToken: token}, reply)
	})
}

type list interface {
	proto.Message
	GetNextPageToken() string
	GetPosition() uint64
}

func pages[T proto.Message](first string, fetch func(token string) (list, error)) iter.Seq2[Page[T], error] {
	return func(yield func(Page[T], error) bool) {
		for token := first; ; {
			reply, err := fetch(token)
			if err != nil {
				yield(Page[T]{}, err)
				return
			}
			page, message := Page[T]{Position: reply.GetPosition()}, reply.ProtoReflect()
			items := message.Get(message.Descriptor().Fields().ByName("items")).List()
			for i := range items.Len() {
				item, _ := items.Get(i).Message().Interface().(T)
				page.Items = append(page.Items, item)
			}
			if token = reply.GetNextPageToken(); !yield(page, nil) || token == "" {
				return
			}
		}
	}
}

// Moment is a point in the log. The zero value is now.
type Moment string

// AtPosition is the moment just after the event at a position.
func AtPosition(position uint64) Moment { return Moment(strconv.FormatUint(position, 10)) }

// AtTime is the moment after all events up to a time, by the server's clock.
func AtTime(at time.Time) Moment { return Moment(at.UTC().Format(time.RFC3339Nano)) }

// GetAt reads one object as it was, even if it has since been deleted or made again.
func GetAt[T kinds.Object](ctx context.Context, c *Client, tenant, name string, at Moment) (T, error) {
	var none T
	kind := kinds.Of(none)
	object, _ := kind.New().(T)
	if err := c.Query(ctx, tenant, kind, subjects.Get, &v1.GetRequest{Name: name, At: string(at)}, object); err != nil {
		return none, err
	}
	return object, nil
}
