package projections

import (
	"bytes"
	"crypto/sha256"
	"encoding/base64"
	"encoding/binary"
	"iter"
	"slices"

	"github.com/roost/roost/events"
	"github.com/roost/roost/proto/apierr"
)

// Bounds on a page, whichever comes first.
const (
	MaxPageSize     = 1000
	maxPageBytes    = 1 << 20
	maxPageExamined = 10_000
)

// Page is part of a list or a history.
type Page struct {
	// Items are in wire form.
	Items [][]byte
	// NextToken is empty on the last page.
	NextToken string
	// Position is where the log stood at the first page.
	Position uint64
}

// Paging says which page is wanted.
type Paging struct {
	// Size of 0, or beyond MaxPageSize, means MaxPageSize.
	Size  int
	Token string
}

// pageBudget keeps the cost of a page from growing with the number of objects.
type pageBudget struct {
	items                  int
	taken, bytes, examined int
}

// examine reports whether the page has room for another row.
func (b *pageBudget) examine() bool {
	b.examined++
	return b.taken < MaxPageSize && (b.items == 0 || b.taken < b.items) && b.bytes < maxPageBytes && b.examined <= maxPageExamined
}

func (b *pageBudget) spend(item []byte) {
	b.taken++
	b.bytes += len(item)
}

// scan is one query over the rows that start with prefix.
type scan struct {
	prefix []byte
	// filter is the text of whatever else decides the query's answer.
	filter string
	// begin, if set, may refuse the query before its first row.
	begin func(r *reader) error
	// rows, if set, may pass over rows that item would not take.
	rows func(r *reader, lower, upper []byte) iter.Seq2[[]byte, []byte]
	// item returns what a row adds to the page, or nil.
	item func(r *reader, key, value []byte) ([]byte, error)
}

func (s *Store) page(query scan, paging Paging) (Page, error) {
	var page Page
	err := s.view(func(r *reader) error {
		head, err := r.head()
		if err == nil && query.begin != nil {
			err = query.begin(r)
		}
		if err != nil {
			return err
		}
		var from []byte
		if page.Position, from, err = query.readToken(head, paging.Token); err != nil {
			return err
		}
		budget := pageBudget{items: paging.Size}
		if query.rows == nil {
			query.rows = (*reader).rows
		}
		for key, value := range query.rows(r, slices.Concat(query.prefix, from), prefixEnd(query.prefix)) {
			if !budget.examine() {
				page.NextToken = query.token(head, page.Position, key[len(query.prefix):])
				break
			}
			item, err := query.item(r, key, value)
			if err != nil {
				return err
			}
			if item != nil {
				page.Items = append(page.Items, item)
				budget.spend(item)
			}
		}
		return nil
	})
	return page, err
}

// A token is a checksum, the first page's position and the next row's key. The
// checksum also covers the log and the query, so a token fits no other.
const tokenChecksumSize = 8

func (q scan) token(head events.Head, position uint64, from []byte) string {
	body := append(numbered(nil, position), from...)
	return base64.RawURLEncoding.EncodeToString(append(q.checksum(head, body), body...))
}

func (q scan) readToken(head events.Head, token string) (position uint64, from []byte, err error) {
	if token == "" {
		return head.Position, nil, nil
	}
	raw, err := base64.RawURLEncoding.DecodeString(token)
	if err != nil || len(raw) < tokenChecksumSize+8 ||
		!bytes.Equal(raw[:tokenChecksumSize], q.checksum(head, raw[tokenChecksumSize:])) {
		return 0, nil, apierr.Invalid("pageToken", "is not a token that this query gave; keep the filters the same from page to page")
	}
	return binary.BigEndian.Uint64(raw[tokenChecksumSize:]), raw[tokenChecksumSize+8:], nil
}

func (q scan) checksum(head events.Head, body []byte) []byte {
	sum := sha256.Sum256(append(appendWords(nil, head.LogID, string(q.prefix), q.filter), body...))
	return sum[:tokenChecksumSize]
}
