package workers

import (
	"errors"

	"github.com/roost/roost/workers/runtime/image"
)

// Registries are each HOST or HOST:PORT.
type Registries []string

// Check returns the fault of each entry that is neither.
func (r Registries) Check() (err error) {
	for _, entry := range r {
		err = errors.Join(err, image.CheckRegistry(entry))
	}
	return err
}
