package workers

import (
	"os"
	"path/filepath"
	"strings"
	"testing"

	v1 "github.com/roost/roost/proto/roost/v1"
)

func TestTenantEnvironment(t *testing.T) {
	dir := t.TempDir()
	for name, text := range map[string]string{
		"key":    "a key of more than 16 characters\n",
		"config": "provisioners:\n  pg: {postgres: {host: '::1', port: '5433', user: u, passwordKeyFile: key}}\n  y: {ydb: {endpoint: 'grpc://localhost:2135/'}}\n",
	} {
		if err := os.WriteFile(filepath.Join(dir, name), []byte(text), 0o600); err != nil {
			t.Fatal(err)
		}
	}
	var s Set
	s.config.Tenants = TenantSettings{file: filepath.Join(dir, "config"), unitSize: "1Gi"}
	s.config.Tenants.Check(func(flag string, err error) { t.Fatal(flag, err) })

	const password, server = "17971ee6d5f8e52ce1dd19e06edb8345ab3b38e91440af89acdc526b81782b9c", "PGHOST=::1 PGPORT=5433"
	for want, backing := range map[string]*v1.TenantBacking{
		"":     {Provisioner: "local"},
		server: {Provisioner: "pg", Skipped: true},
		server + " PGDATABASE=roost_big_99 PGUSER=roost_a_b_12 PGPASSWORD=" + password + " DATABASE_URL=postgresql://roost_a_b_12:" + password + "@[::1]:5433/roost_big_99": {Provisioner: "pg", Host: "big", HostUid: "99"},
		"YDB_ENDPOINT=grpc://localhost:2135 YDB_DATABASE=/Root/a YDB_CONNECTION_STRING=grpc://localhost:2135/Root/a":                                                        {Provisioner: "y", Path: "/Root/a"},
		`tenant "a-b" needs the provisioner "gone", which --provisioners does not name`:                                                                                     {Provisioner: "gone"},
	} {
		env, err := s.tenantEnvironment(&v1.Tenant{Metadata: &v1.Metadata{Name: "a-b", Uid: "1-2"}, Status: &v1.TenantStatus{Applied: backing}})
		var pairs []string
		for _, variable := range env {
			pairs = append(pairs, variable.GetName()+"="+variable.GetValue())
		}
		if err != nil {
			pairs = append(pairs, err.Error())
		}
		if got := strings.Join(pairs, " "); got != want {
			t.Errorf("got  %s\nwant %s", got, want)
		}
	}
}
