package events

import (
	"bytes"
	"crypto/sha256"
	"encoding/binary"
	"errors"
	"fmt"
	"hash/crc32"
	"io"
	"os"
)

// highWater is the log's high-water mark: a small file with the sequence and hash of the last acknowledged commit.
//
// JetStream takes a bad record for a torn write and cuts the stream there, which leaves a shorter chain that is
// still valid. The mark shows that loss. It is written after the ack and not synced, so it may trail the log
// but is never ahead of it.
type highWater struct {
	file *os.File
}

// The file holds the sequence, the hash and a CRC-32 of both.
const highWaterSize = 8 + sha256.Size + crc32.Size

func openHighWater(path string) (*highWater, Head, error) {
	file, err := os.OpenFile(path, os.O_RDWR|os.O_CREATE, 0o600)
	if err != nil {
		return nil, Head{}, err
	}
	stored, err := io.ReadAll(io.LimitReader(file, highWaterSize+1))
	var reached Head
	// A power cut can leave a new file empty or full of zeros.
	if err == nil && len(bytes.Trim(stored, "\x00")) > 0 {
		if len(stored) == highWaterSize {
			reached.Sequence = binary.BigEndian.Uint64(stored)
			copy(reached.Hash[:], stored[8:])
		}
		if !bytes.Equal(stored, encodeHighWater(reached)) {
			err = fmt.Errorf("%w: %s is corrupt; remove it to take the log's end on trust", ErrDamaged, path)
		}
	}
	if err != nil {
		return nil, Head{}, errors.Join(err, file.Close())
	}
	return &highWater{file: file}, reached, nil
}

func encodeHighWater(head Head) []byte {
	record := append(binary.BigEndian.AppendUint64(make([]byte, 0, highWaterSize), head.Sequence), head.Hash[:]...)
	return binary.BigEndian.AppendUint32(record, crc32.ChecksumIEEE(record))
}

func (m *highWater) advance(head Head) error {
	if _, err := m.file.WriteAt(encodeHighWater(head), 0); err != nil {
		return fmt.Errorf("write the log's high-water mark: %w", err)
	}
	return nil
}

func (m *highWater) close() error {
	return errors.Join(m.file.Sync(), m.file.Close())
}

// AdvanceHighWater raises the high-water mark to a commit that the log is known to hold. A server whose copy lacks
// that commit then never leads.
func (l *Log) AdvanceHighWater(head Head) error {
	if head.Sequence <= l.highestSeen.Load() {
		return nil
	}
	l.highestSeen.Store(head.Sequence)
	return l.highWater.advance(head)
}
