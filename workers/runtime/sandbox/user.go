//go:build linux

package sandbox

import (
	"fmt"
	"os"
	"strconv"
	"strings"

	securejoin "github.com/cyphar/filepath-securejoin"
	specs "github.com/opencontainers/runtime-spec/specs-go"
)

// lookUpUser resolves "USER[:GROUP]" by the /etc/passwd and /etc/group under root. An empty text means root.
func lookUpUser(root, text string) (user specs.User, home string, err error) {
	name, group, hasGroup := strings.Cut(text, ":")
	if name == "" {
		return user, "/root", nil
	}
	const idColumn, groupColumn, homeColumn = 2, 3, 5
	id, primary, home := name, "0", "/"
	if row := rowOf(root, "/etc/passwd", name); len(row) > homeColumn {
		id, primary, home = row[idColumn], row[groupColumn], row[homeColumn]
	}
	if row := rowOf(root, "/etc/group", group); hasGroup && row != nil {
		primary = row[idColumn]
	} else if hasGroup {
		primary = group
	}
	uid, userErr := strconv.ParseUint(id, 10, 32)
	gid, groupErr := strconv.ParseUint(primary, 10, 32)
	if userErr != nil || groupErr != nil {
		return user, "", fmt.Errorf("the image has no user %q, though it is to run as that", text)
	}
	return specs.User{UID: uint32(uid), GID: uint32(gid)}, home, nil
}

// rowOf returns the columns of the row that has a name or a number in /etc/passwd or /etc/group, or nil.
func rowOf(root, file, key string) []string {
	name, err := securejoin.SecureJoin(root, file)
	if info, missing := os.Stat(name); err != nil || missing != nil || !info.Mode().IsRegular() || info.Size() > 1<<20 {
		return nil
	}
	text, _ := os.ReadFile(name) // a file that cannot be read has no rows
	for line := range strings.Lines(string(text)) {
		if row := strings.Split(strings.TrimSpace(line), ":"); len(row) > 2 && (row[0] == key || row[2] == key) {
			return row
		}
	}
	return nil
}
