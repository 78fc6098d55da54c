package datadir

import (
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"os"

	"github.com/roost/roost/proto/sys/disk"
)

// Membership says whose copy of which cluster's log a directory holds. Outside a cluster it is zero, but for the LogID of a restore.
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

// SetMembership needs the lock.
func (d Dir) SetMembership(membership Membership) error {
	text, err := json.Marshal(membership)
	if err != nil {
		return err
	}
	return disk.WriteFile(d.membershipFile(), append(text, '\n'))
}

// SetToken leaves the admin's token where a local CLI finds it. It needs the lock.
func (d Dir) SetToken(token string) error { return disk.WriteFile(d.TokenFile(), []byte(token+"\n")) }
