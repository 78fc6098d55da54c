package client

import (
	"context"
	"strconv"
	"time"

	"github.com/roost/roost/proto/kinds"
	v1 "github.com/roost/roost/proto/roost/v1"
	"github.com/roost/roost/proto/subjects"
)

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
