package projections

import (
	"context"
	"encoding/binary"
	"fmt"
	"slices"
	"time"

	"github.com/roost/roost/events"
	v1 "github.com/roost/roost/proto/roost/v1"
)

// Receipt returns the stored receipt of a principal's command, or nil. The views
// hold only the sequence of its commit, since few are ever asked for.
func (t *Txn) Receipt(ctx context.Context, principal, commandID string) (*v1.Receipt, error) {
	id := receiptIDOf(principal, commandID)
	if !t.receiptFilter().mayHave(id) {
		return nil, t.Err()
	}
	row := t.stored.row(id.key())
	if row == nil {
		return nil, t.Err()
	}
	sequence, _ := binary.Uvarint(row)
	commit, err := t.store.readCommit(ctx, sequence, &t.lastRead)
	if err != nil {
		return nil, err
	}
	for _, receipt := range commit.GetReceipts() {
		if receipt.GetPrincipal() == principal && receipt.GetCommandId() == commandID {
			return receipt, nil
		}
	}
	return nil, fmt.Errorf("commit %d lacks the receipt that the views expect there; run `roost admin verify`", sequence)
}

// receiptFilter fills the filter by one step in each commit, so that a start does not wait for all receipts.
func (t *Txn) receiptFilter() *receiptFilter {
	if t.store.receipts == nil {
		t.store.receipts = &receiptFilter{partial: true}
	}
	f := t.store.receipts
	if !f.partial || f.filledIn > t.head.Sequence {
		return f
	}
	f.filledIn = t.head.Sequence + 1
	left := fillStep
	for rowKey, row := range t.stored.rows(numbered(key(expiryTable), f.filled+1), prefixEnd(key(expiryTable))) {
		if left <= 0 {
			return f
		}
		f.filled = numberAtEnd(rowKey)
		for id := range slices.Chunk(row[8:], len(receiptID{})) {
			f.add(receiptID(id), f.filled)
			left--
		}
	}
	f.partial = t.Err() != nil
	return f
}

func (t *Txn) storeReceipts(commit events.Sealed) {
	t.expireReceipts(commit)
	if len(commit.GetReceipts()) == 0 {
		return
	}
	sequence := binary.AppendUvarint(nil, commit.GetSequence())
	row := numbered(nil, uint64(commit.GetReceiptsExpireTime().AsTime().UnixNano()))
	for _, receipt := range commit.GetReceipts() {
		id := receiptIDOf(receipt.GetPrincipal(), receipt.GetCommandId())
		t.set(id.key(), sequence)
		row = append(row, id[:]...)
		if filter := t.store.receipts; filter != nil {
			filter.add(id, commit.GetSequence())
		}
	}
	t.set(numbered(key(expiryTable), commit.GetSequence()), row)
}

// expiryHint is the oldest commit whose receipts may be left, and when they
// expire. It only saves a look at the table: the outcome is the same without it.
type expiryHint struct {
	sequence uint64
	time     time.Time
}

// expireReceipts goes by log time alone, so that a replay forgets the same ones.
// It removes more than a commit adds, yet a bounded number.
func (t *Txn) expireReceipts(commit events.Sealed) {
	hint, now := &t.store.expiry, commit.GetTime().AsTime()
	if now.Before(hint.time) {
		return
	}
	budget := 2*len(commit.GetReceipts()) + 256
	table := key(expiryTable)
	for rowKey, row := range t.stored.rows(numbered(key(expiryTable), hint.sequence), prefixEnd(table)) {
		*hint = expiryHint{sequence: numberAtEnd(rowKey), time: time.Unix(0, int64(binary.BigEndian.Uint64(row)))}
		if now.Before(hint.time) || budget <= 0 {
			return
		}
		for id := range slices.Chunk(row[8:], len(receiptID{})) {
			t.delete(receiptID(id).key())
			budget--
		}
		t.delete(rowKey)
		if filter := t.store.receipts; filter != nil {
			filter.forget(hint.sequence)
		}
	}
}
