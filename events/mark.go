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

// mark is a small file with the sequence and hash of the last acknowledged commit.
//
// JetStream takes a bad record for a torn write and cuts the stream there, which
// leaves a shorter chain that is still valid. The mark shows that loss. It is
// written after the ack and not synced, so it may trail the log but never leads it.
type mark struct {
	file *os.File
}

// The file holds the sequence, the hash and a CRC-32 of both.
const markSize = 8 + sha256.Size + crc32.Size

func openMark(path string) (*mark, Head, error) {
	file, err := os.OpenFile(path, os.O_RDWR|os.O_CREATE, 0o600)
	if err != nil {
		return nil, Head{}, err
	}
	stored, err := io.ReadAll(io.LimitReader(file, markSize+1))
	var reached Head
	// A power cut can leave a new file empty or full of zeros.
	if err == nil && len(bytes.Trim(stored, "\x00")) > 0 {
		if len(stored) == markSize {
			reached.Sequence = binary.BigEndian.Uint64(stored)
			copy(reached.Hash[:], stored[8:])
		}
		if !bytes.Equal(stored, encodeMark(reached)) {
			err = fmt.Errorf("%w: %s is corrupt; remove it to take the log's end on trust", ErrDamaged, path)
		}
	}
	if err != nil {
		return nil, Head{}, errors.Join(err, file.Close())
	}
	return &mark{file: file}, reached, nil
}

func encodeMark(head Head) []byte {
	record := append(binary.BigEndian.AppendUint64(make([]byte, 0, markSize), head.Sequence), head.Hash[:]...)
	return binary.BigEndian.AppendUint32(record, crc32.ChecksumIEEE(record))
}

func (m *mark) advance(head Head) error {
	if _, err := m.file.WriteAt(encodeMark(head), 0); err != nil {
		return fmt.Errorf("mark the end of the log: %w", err)
	}
	return nil
}

func (m *mark) close() error {
	return errors.Join(m.file.Sync(), m.file.Close())
}
