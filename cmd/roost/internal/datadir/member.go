package datadir

import (
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"os"
)

// Membership says which cluster a directory belongs to, as which server, and which log it has a copy of.
// Outside a cluster it is zero, except that a restore sets LogID.
type Membership struct {
	Cluster string `json:"cluster"`
	Server  string `json:"server"`
	// LogID is empty until the server has seen a commit.
	LogID string `json:"logId,omitempty"`
}

func (d Dir) membershipFile() string { return d.path("cluster.json") }

// Membership returns what SetMembership recorded.
func (d Dir) Membership() (membership Membership, _ error) {
	text, err := os.ReadFile(d.membershipFile())
	if errors.Is(err, fs.ErrNotExist) {
		return membership, nil
	}
	if err == nil {
		err = json.Unmarshal(text, &membership)
	}
	if err != nil {
		return membership, fmt.Errorf("read %s: %w", d.membershipFile(), err)
	}
	return membership, nil
}

// SetMembership records the membership. It needs the lock.
func (d Dir) SetMembership(membership Membership) error {
	return writeJSON(d.membershipFile(), membership)
}
