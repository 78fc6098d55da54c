package logs

import (
	"bytes"
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"os"
	"time"
)

// A segment is two files. NAME.<first byte>.log is the output as it came. NAME.<first
// byte>.idx is an indexHeader, then a stamp for each write that began a line.

// FormatVersion is the last character of an index's magic.
const FormatVersion = 1

const indexMagic = "ROOSTLG" + string('0'+rune(FormatVersion))

// position is a place in a stream, counted from its very beginning.
type position struct {
	Bytes int64
	// Lines counts newlines.
	Lines   int64
	MidLine bool
}

func (p *position) advance(text []byte) {
	if len(text) > 0 {
		p.Bytes += int64(len(text))
		p.Lines += int64(bytes.Count(text, []byte{'\n'}))
		p.MidLine = text[len(text)-1] != '\n'
	}
}

// Write lets a position be moved over a file by io.Copy.
func (p *position) Write(text []byte) (int, error) {
	p.advance(text)
	return len(text), nil
}

type indexHeader struct {
	Magic [len(indexMagic)]byte
	Start position
}

// stamp dates the bytes from an offset in the stream up to the next stamp.
type stamp struct {
	Bytes, UnixMicro int64
}

var (
	headerSize = int64(binary.Size(indexHeader{}))
	stampSize  = int64(binary.Size(stamp{}))
)

func encode[T indexHeader | stamp](value T) []byte {
	encoded, _ := binary.Append(nil, binary.LittleEndian, value) // both have a fixed size
	return encoded
}

var errTornIndex = errors.New("the index was never finished")

func readStart(index string) (position, error) {
	file, err := os.Open(index)
	if err != nil {
		return position{}, err
	}
	defer func() { _ = file.Close() }() // it was only read
	var header indexHeader
	if err := binary.Read(file, binary.LittleEndian, &header); err != nil || header.Magic[0] == 0 {
		return position{}, errTornIndex
	}
	if string(header.Magic[:]) != indexMagic {
		return position{}, fmt.Errorf("%s has a format that this build does not know", index)
	}
	return header.Start, nil
}

// clock finds the times of the lines of one segment. It must be asked in the order of their offsets.
type clock struct {
	index   io.ReaderAt
	read    int64
	current stamp
}

func (c *clock) at(offset int64) time.Time {
	for ; ; c.read++ {
		var next stamp
		entry := io.NewSectionReader(c.index, headerSize+c.read*stampSize, stampSize)
		if binary.Read(entry, binary.LittleEndian, &next) != nil || next.Bytes > offset {
			return time.UnixMicro(c.current.UnixMicro)
		}
		c.current = next
	}
}

// appendFile leaves the file as it was if it cannot add all of text.
func appendFile(path string, size int64, text []byte) error {
	file, err := os.OpenFile(path, os.O_WRONLY|os.O_CREATE, 0o600)
	if err != nil {
		return err
	}
	if _, err = file.WriteAt(text, size); err != nil {
		err = errors.Join(err, file.Truncate(size))
	}
	return errors.Join(err, file.Close())
}
