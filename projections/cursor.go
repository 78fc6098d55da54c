package projections

import (
	"bytes"
	"crypto/sha256"
	"encoding/binary"
	"errors"
	"fmt"
	"slices"
	"strings"
	"sync"
	"time"

	"google.golang.org/protobuf/reflect/protoreflect"
	"google.golang.org/protobuf/reflect/protoregistry"

	"github.com/roost/roost/events"
	"github.com/roost/roost/projections/views"
	"github.com/roost/roost/proto/kinds"
)

var errOtherLayout = errors.New("the views were made by a build with other messages or folds")

// layout sums up all that the views' contents depend on, apart from the log. Views
// of another layout are rebuilt rather than migrated. That also makes an older
// build read every event, and so stop at one that it does not know.
var layout = sync.OnceValue(func() [sha256.Size]byte {
	facts := []string{fmt.Sprint("revisions ", rowsRevision, views.Revision, events.FormatVersion)}
	for name, schema := range kinds.Events() {
		facts = append(facts, fmt.Sprint(name, " ", schema.Version))
	}
	protoregistry.GlobalTypes.RangeMessages(func(message protoreflect.MessageType) bool {
		if descriptor := message.Descriptor(); descriptor.ParentFile().Package() == kinds.Package {
			for i := range descriptor.Fields().Len() {
				facts = append(facts, describeField(descriptor.Fields().Get(i)))
			}
		}
		return true
	})
	slices.Sort(facts)
	return sha256.Sum256([]byte(strings.Join(facts, "\n")))
})

func describeField(field protoreflect.FieldDescriptor) string {
	text := fmt.Sprintln(field.FullName(), field.Number(), field.Kind(), field.Cardinality())
	if field.Enum() != nil {
		text += fmt.Sprint(field.Enum().Values().Len())
	}
	return text
}

// The cursor is the layout, the head's hash, five numbers and the log id.
const cursorNumbersAt = 2 * sha256.Size

func encodeCursor(head events.Head) []byte {
	sum := layout()
	row := slices.Concat(sum[:], head.Hash[:])
	for _, number := range []uint64{head.Epoch, head.Sequence, head.Position, uint64(head.Time.UnixNano()), head.RestoreFence} {
		row = numbered(row, number)
	}
	return append(row, head.LogID...)
}

func decodeCursor(row []byte) (events.Head, error) {
	if row == nil {
		return events.Head{}, nil
	}
	if sum := layout(); !bytes.HasPrefix(row, sum[:]) || len(row) < cursorNumbersAt+5*8 {
		return events.Head{}, errOtherLayout
	}
	number := func(i int) uint64 { return binary.BigEndian.Uint64(row[cursorNumbersAt+8*i:]) }
	return events.Head{
		Hash:         events.Hash(row[sha256.Size:]),
		Epoch:        number(0),
		Sequence:     number(1),
		Position:     number(2),
		Time:         time.Unix(0, int64(number(3))).UTC(),
		RestoreFence: number(4),
		LogID:        string(row[cursorNumbersAt+5*8:]),
	}, nil
}
