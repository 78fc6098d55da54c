package disk

import (
	"encoding/binary"
	"errors"
	"hash/crc32"
	"io"
	"os"
	"runtime"

	"golang.org/x/sync/errgroup"
)

var castagnoli = crc32.MakeTable(crc32.Castagnoli)

// Checksum finds accidents, several times as fast as a digest would. It is the CRC-32C of
// the CRC-32Cs, in little-endian order, of a file's pieces of 8 MiB, so that all cores can share the work.
func Checksum(path string) (uint32, error) {
	const pieceBytes, bufferBytes = 8 << 20, 128 << 10
	file, err := os.Open(path)
	if err != nil {
		return 0, err
	}
	info, err := file.Stat()
	if err != nil {
		return 0, errors.Join(err, file.Close())
	}
	var pieces errgroup.Group
	pieces.SetLimit(runtime.GOMAXPROCS(0))
	sums := make([]byte, (info.Size()+pieceBytes-1)/pieceBytes*crc32.Size)
	for i := range len(sums) / crc32.Size {
		pieces.Go(func() error {
			sum := crc32.New(castagnoli)
			_, err := io.CopyBuffer(sum, io.NewSectionReader(file, int64(i)*pieceBytes, pieceBytes), make([]byte, min(bufferBytes, info.Size())))
			binary.LittleEndian.PutUint32(sums[i*crc32.Size:], sum.Sum32())
			return err
		})
	}
	err = errors.Join(pieces.Wait(), file.Close())
	return crc32.Checksum(sums, castagnoli), err
}
