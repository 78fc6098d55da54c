package projections

import (
	"bufio"
	"bytes"
	"errors"
	"strings"

	"github.com/cockroachdb/pebble/v2"
	"github.com/cockroachdb/pebble/v2/bloom"
	"github.com/cockroachdb/pebble/v2/sstable"
	"github.com/cockroachdb/pebble/v2/vfs"
	"go.uber.org/zap"
)

func (s *Store) pebbleOptions() *pebble.Options {
	options := &pebble.Options{
		// The log is the write-ahead log: the cursor is in the same batch as the
		// rows, so a crash loses whole commits, which CatchUp applies again.
		DisableWAL:         true,
		FormatMajorVersion: pebble.FormatColumnarBlocks,
		// Pebble takes its memtables, of which there are mostly two, out of the cache size.
		CacheSize:             128 << 20,
		MemTableSize:          32 << 20,
		L0CompactionThreshold: 4,
		L0StopWritesThreshold: 24,
		FS:                    pacedTables{bufferedTables{s.config.fs()}, s.backgroundErrors},
		EventListener:         &pebble.EventListener{BackgroundError: s.backgroundErrors.note},
		Logger:                pebbleLogger{s.config.Logger.Named("pebble").Sugar()},
	}
	options.TargetFileSizes[0] = 4 << 20
	options.Experimental.SpanPolicyFunc = s.splitWindow
	for i := range options.Levels {
		options.Levels[i].FilterPolicy = bloom.FilterPolicy(10)
		options.Levels[i].IndexBlockSize = 256 << 10
		options.Levels[i].Compression = func() *sstable.CompressionProfile { return sstable.SnappyCompression }
	}
	// What lands in the first level is soon rewritten.
	options.Levels[0].Compression = func() *sstable.CompressionProfile { return sstable.NoCompression }
	return options
}

// splitWindow ends a file where the window begins, and where its trimmed part ends. A file with both
// the newest changes and the deletion of the oldest would have each compaction rewrite all between them.
func (s *Store) splitWindow(start []byte) (_ pebble.SpanPolicy, end []byte, _ error) {
	for _, end := range [][]byte{key(windowTable), numbered(key(windowTable), s.trimmed.Load()+1)} {
		if bytes.Compare(start, end) < 0 {
			return pebble.SpanPolicy{}, end, nil
		}
	}
	return pebble.SpanPolicy{}, nil, nil
}

// bufferedTables spares Pebble a system call for each 4 KiB of a table that it writes.
type bufferedTables struct{ vfs.FS }

func (fs bufferedTables) Create(name string, category vfs.DiskWriteCategory) (vfs.File, error) {
	file, err := fs.FS.Create(name, category)
	if err != nil || !strings.HasSuffix(name, ".sst") {
		return file, err
	}
	return bufferedTable{file, bufio.NewWriterSize(file, 128<<10)}, nil
}

func (fs bufferedTables) Unwrap() vfs.FS { return fs.FS }

// bufferedTable is written from start to end, and read only once it is closed.
type bufferedTable struct {
	vfs.File
	buffer *bufio.Writer
}

func (t bufferedTable) Write(p []byte) (int, error) { return t.buffer.Write(p) }
func (t bufferedTable) Sync() error                 { return errors.Join(t.buffer.Flush(), t.File.Sync()) }
func (t bufferedTable) SyncData() error             { return errors.Join(t.buffer.Flush(), t.File.SyncData()) }
func (t bufferedTable) Close() error                { return errors.Join(t.buffer.Flush(), t.File.Close()) }

func (t bufferedTable) SyncTo(length int64) (fullSync bool, _ error) {
	if err := t.buffer.Flush(); err != nil {
		return false, err
	}
	return t.File.SyncTo(length)
}

// pebbleLogger keeps Pebble's routine messages out of the ordinary log.
type pebbleLogger struct{ *zap.SugaredLogger }

func (l pebbleLogger) Infof(format string, args ...any) { l.Debugf(format, args...) }

// Footprint is what the views take of the machine, in bytes.
type Footprint struct {
	// Memory is Pebble's cache and memtables, which have a bound.
	Memory uint64
	// History is an estimate of the part on disk that grows with every event.
	History uint64
}

// Footprint costs the same however much the views hold.
func (s *Store) Footprint() (f Footprint, _ error) {
	err := s.view(func(*reader) error {
		metrics := s.db.Metrics()
		f.Memory = uint64(metrics.BlockCache.Size) + metrics.MemTable.Size + metrics.MemTable.ZombieSize
		for _, table := range []byte{historyTable, pastTable} {
			size, err := s.db.EstimateDiskUsage(key(table), prefixEnd(key(table)))
			f.History += size
			if err != nil {
				return err
			}
		}
		return nil
	})
	return f, err
}
