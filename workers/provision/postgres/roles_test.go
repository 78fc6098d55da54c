package postgres

import (
	"fmt"
	"strings"
	"testing"

	"github.com/jackc/pgx/v5/pgconn"
)

func TestThePasswordItselfGoesOnlyToAServerThatInsists(t *testing.T) {
	const neon, credcheck = "Neon only supports being given plaintext passwords", "password type is not a plain text"
	for _, c := range []struct {
		refusal       string
		private, sent bool
		want          string
	}{
		{neon, true, true, "too weak: [password]"},
		{credcheck, true, true, "too weak: [password]"},
		{neon, false, false, "only over TLS"},
		{"out of memory", true, false, "out of memory"},
	} {
		var sent bool
		err := allowLogin(func(statement string) error {
			if sent = strings.Contains(statement, "sesame"); sent {
				return &pgconn.PgError{Message: "too weak: sesame"}
			}
			return &pgconn.PgError{Code: "XX000", Message: c.refusal}
		}, c.private, "role", "SCRAM", "sesame")
		if sent != c.sent || !strings.Contains(fmt.Sprint(err), c.want) {
			t.Errorf("%+v: sent is %v: %v", c, sent, err)
		}
	}
}
