// Package rules holds what the decisions of several kinds share: the validation of specs and metadata, the preconditions of
// updates, a tenant's quotas and limits, and the start and retry of operations. All of it is pure.
//
// A Check function that takes violations looks only at a request, and adds every violation that it finds. A function that
// returns an error looks at the state too.
package rules

import (
	"iter"
	"strings"
	"time"

	"google.golang.org/protobuf/types/known/durationpb"

	"github.com/roost/roost/proto/apierr"
	"github.com/roost/roost/proto/codec"
)

// CheckDuration checks that a duration, if it is given, is from least to most.
func CheckDuration(path string, duration *durationpb.Duration, least, most time.Duration, violations *apierr.Faults) {
	if given := duration.AsDuration(); duration != nil && (given < least || given > most) {
		violations.Add(path, "is %s; it must be from %s to %s", given, least, most)
	}
}

// items yields each item of a list with its field path. If the list is over the limit, it reports that and yields nothing.
func items[T any](path string, list []T, limit int, violations *apierr.Faults) iter.Seq2[string, T] {
	return func(yield func(string, T) bool) {
		if len(list) > limit {
			violations.Add(path, "has %d items; the limit is %d", len(list), limit)
			return
		}
		for i, item := range list {
			if !yield(codec.IndexPath(path, i), item) {
				return
			}
		}
	}
}

// uniqueNames remembers the names in a list, to report one that is given twice.
type uniqueNames map[string]bool

func (o uniqueNames) check(path, name string, violations *apierr.Faults) {
	if o[name] {
		violations.Add(path, "%s is given twice", apierr.Quote(name))
	}
	o[name] = true
}

// checkSystemText checks a path, an argument or a variable. It refuses at the create what execve would refuse at every
// start.
func checkSystemText(path, text string, limit int, violations *apierr.Faults) {
	if len(text) > limit {
		violations.Add(path, "is %d bytes long; the limit is %d", len(text), limit)
	}
	if strings.ContainsRune(text, 0) {
		violations.Add(path, "must not hold a NUL character")
	}
}
