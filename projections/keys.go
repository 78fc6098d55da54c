package projections

import (
	"bytes"
	"crypto/sha256"
	"encoding/binary"

	"github.com/roost/roost/projections/views"
	"github.com/roost/roost/proto/kinds"
)

// rowsRevision rises whenever the rows below change, so that stored views are rebuilt.
const rowsRevision = 3

// The first byte of a key names its table. Words in a key end with a zero byte,
// which no name holds; numbers are big-endian.
const (
	cursorTable   = 'c' // → layout and log head
	expiryTable   = 'e' // commit sequence → expiry time and the commit's receipt ids
	historyTable  = 'h' // kind, tenant, name, position → commit sequence
	indexTable    = 'i' // kind, index key, tenant, name → nothing
	countTable    = 'n' // kind, counter key → count
	orderedTable  = 'l' // kind, index key, score, tenant, name → nothing
	objectTable   = 'o' // kind, tenant, name → object
	pastTable     = 'p' // kind, tenant, name, position → the object then, for every 64th version
	activityTable = 's' // tenant, slot in the ring → an activity bucket
	receiptTable  = 'r' // receipt id → commit sequence
	segmentTable  = 'v' // → the sizes of the window's segments
	windowTable   = 'w' // a commit's last position → its changes
)

func key(table byte, words ...string) []byte {
	size := 1 + 8
	for _, word := range words {
		size += len(word) + 1
	}
	return appendWords(append(make([]byte, 0, size), table), words...)
}

func appendWords(key []byte, words ...string) []byte {
	for _, word := range words {
		key = append(append(key, word...), 0)
	}
	return key
}

func objectKey(ref kinds.Ref) []byte {
	return key(objectTable, string(ref.Kind), ref.Tenant, ref.Name)
}

func historyPrefix(ref kinds.Ref) []byte {
	return key(historyTable, string(ref.Kind), ref.Tenant, ref.Name)
}

// kindKey names one index, ordered index or counter.
type kindKey struct {
	kind kinds.Kind
	name views.Key
}

func (m kindKey) indexPrefix() []byte { return key(indexTable, string(m.kind), string(m.name)) }
func (m kindKey) countKey() []byte    { return key(countTable, string(m.kind), string(m.name)) }

func (m kindKey) indexKey(ref kinds.Ref) []byte {
	return key(indexTable, string(m.kind), string(m.name), ref.Tenant, ref.Name)
}

// refAt reads the tenant and name with which an object's or an index's key ends.
func refAt(kind kinds.Kind, suffix []byte) kinds.Ref {
	tenant, name, _ := bytes.Cut(bytes.TrimSuffix(suffix, []byte{0}), []byte{0})
	return kind.Ref(string(tenant), string(name))
}

func numbered(prefix []byte, number uint64) []byte {
	return binary.BigEndian.AppendUint64(prefix, number)
}

func numberAtEnd(key []byte) uint64 {
	return binary.BigEndian.Uint64(key[len(key)-8:])
}

// prefixEnd is the first key after all that start with prefix.
func prefixEnd(prefix []byte) []byte {
	end := bytes.Clone(prefix)
	end[len(end)-1]++
	return end
}

// receiptID stands for a principal's command id.
type receiptID [16]byte

func receiptIDOf(principal, commandID string) receiptID {
	sum := sha256.Sum256(appendWords(make([]byte, 0, 128), principal, commandID))
	return receiptID(sum[:])
}

func (id receiptID) key() []byte { return append([]byte{receiptTable}, id[:]...) }
