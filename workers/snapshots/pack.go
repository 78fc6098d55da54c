package snapshots

import (
	"context"
	"crypto/sha256"
	"fmt"
	"hash"
	"io"
	"sync"

	"github.com/klauspost/compress/zstd"

	"github.com/roost/roost/proto/apierr"
	v1 "github.com/roost/roost/proto/roost/v1"
	"github.com/roost/roost/workers/snapshots/archive"
)

// Pack writes a data directory or a checkpoint as a snapshot's archive.
func Pack(ctx context.Context, to io.Writer, from string) error {
	return Compress(to, func(to io.Writer) error { return archive.Write(ctx, to, from) })
}

// Unpack fills an empty directory from a snapshot's archive. One that does not match
// its digest is DATA_LOSS. After any error nothing in the directory may be used.
func Unpack(ctx context.Context, from io.Reader, snapshot *v1.Snapshot, into string) error {
	sum := NewDigest()
	extractErr := decompress(io.TeeReader(from, sum), func(from io.Reader) error { return archive.Extract(ctx, from, into) })
	if ctx.Err() != nil {
		return ctx.Err()
	}
	// Damage explains a failed extraction, so the digest is checked first.
	if _, err := io.Copy(sum, from); err != nil {
		return err
	}
	if content := snapshot.GetSpec().GetContent(); sum.Content(content.GetScope()).GetDigest() != content.GetDigest() {
		return apierr.New(v1.Error_DATA_LOSS, "snapshot %q is damaged: it does not match its digest", snapshot.GetMetadata().GetName())
	}
	return extractErr
}

// Digest computes the hash and the size of an archive that is written to it.
type Digest struct {
	hash hash.Hash
	size uint64
}

// NewDigest returns a digest to which nothing has been written.
func NewDigest() *Digest { return &Digest{hash: sha256.New()} }

func (d *Digest) Write(data []byte) (int, error) {
	d.size += uint64(len(data))
	return d.hash.Write(data)
}

// Content describes what has been written.
func (d *Digest) Content(scope v1.SnapshotSpec_Scope) *v1.SnapshotContent {
	return &v1.SnapshotContent{Scope: scope, Digest: fmt.Sprintf("sha256:%x", d.hash.Sum(nil)), SizeBytes: d.size}
}

// Coders are pooled, since making one costs more than a small snapshot does.
var encoders, decoders sync.Pool

// Compress compresses what write produces, in the format of a snapshot's archive.
func Compress(to io.Writer, write func(io.Writer) error) (err error) {
	encoder, pooled := encoders.Get().(*zstd.Encoder)
	if !pooled {
		if encoder, err = zstd.NewWriter(nil, zstd.WithEncoderLevel(zstd.SpeedFastest), zstd.WithEncoderConcurrency(1)); err != nil {
			return err
		}
	}
	defer encoders.Put(encoder)
	encoder.Reset(to)
	if err := write(encoder); err != nil {
		return err
	}
	return encoder.Close()
}

func decompress(from io.Reader, read func(io.Reader) error) (err error) {
	decoder, pooled := decoders.Get().(*zstd.Decoder)
	if !pooled {
		if decoder, err = zstd.NewReader(nil, zstd.WithDecoderConcurrency(1), zstd.WithDecoderMaxWindow(64<<20)); err != nil {
			return err
		}
	}
	defer decoders.Put(decoder)
	if err := decoder.Reset(from); err != nil {
		return err
	}
	return read(decoder)
}
