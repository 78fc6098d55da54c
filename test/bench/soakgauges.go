package main

import (
	"context"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"

	"github.com/roost/roost/test/internal/harness"
)

// blockBuffers has the server collect its garbage, and returns the bytes that JetStream holds for blocks of its streams. It takes
// and drops them 4 or 8 MiB at a time, which would hide a leak of that size, or pass for one. The profile misses none so large.
func blockBuffers(ctx context.Context, server *harness.Server) (total float64, _ error) {
	profile, err := fetch(ctx, server.HTTPURL+"/debug/pprof/heap?gc=1&debug=1", server.Token)
	_, records, _ := strings.Cut(string(profile), "\n")
	for record := range strings.SplitSeq(records, "\n\n") {
		if err == nil && strings.Contains(record, "server.getMsgBlockBuf") {
			var objects, bytes int
			_, err = fmt.Sscanf(record, "%d: %d", &objects, &bytes)
			total += float64(bytes)
		}
	}
	return total, err
}

// metrics has the sum of each over its labels, and over all but the first.
type metrics struct {
	sums    map[string]float64
	missing error
}

func (m *metrics) get(name string) float64 {
	sum, found := m.sums[name]
	if !found {
		m.missing = fmt.Errorf("there is no metric %s", name)
	}
	return sum
}

func scrape(ctx context.Context, url, token string) (*metrics, error) {
	text, err := fetch(ctx, url+"/metrics", token)
	m := &metrics{sums: map[string]float64{}}
	for line := range strings.Lines(string(text)) {
		if words := strings.Fields(line); len(words) > 1 && words[0] != "#" && err == nil {
			name, _, _ := strings.Cut(words[0], "{")
			var value float64
			value, err = strconv.ParseFloat(words[len(words)-1], 64)
			m.sums[name] += value
			if withFirstLabel, _, more := strings.Cut(words[0], ","); more {
				m.sums[withFirstLabel] += value
			}
		}
	}
	return m, err
}

type use struct{ bytes, entries float64 }

// diskUse passes over what is removed while it looks.
func diskUse(dir string, without ...string) (u use) {
	_ = filepath.WalkDir(dir, func(_ string, entry os.DirEntry, err error) error {
		if err == nil && entry.IsDir() && slices.Contains(without, entry.Name()) {
			return fs.SkipDir
		}
		if u.entries++; err == nil {
			if info, err := entry.Info(); err == nil && info.Mode().IsRegular() {
				u.bytes += float64(info.Size())
			}
		}
		return nil
	})
	return u
}
