package integration_test

import (
	"fmt"
	"slices"
	"time"

	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/types/known/durationpb"
	"pgregory.net/rapid"

	"github.com/roost/roost/projections/views"
	"github.com/roost/roost/proto/kinds"
	v1 "github.com/roost/roost/proto/roost/v1"
	"github.com/roost/roost/proto/subjects"
)

var (
	secretNames = []string{"k", "l"}
	tokenNames  = []string{"m", "n"}
	tokenTexts  = []string{"one", "two"}
)

func createToken(name, text, fields string) string {
	return fmt.Sprintf(`{"metadata":{"name":%q},"spec":{"hash":%q,%s}}`, name, v1.TokenHash(text), fields)
}

// drawCredentialStep changes a secret, a token, or an actor that uses a secret.
func (b *fixture) drawCredentialStep(t *rapid.T) step {
	one := func(label string, choices ...string) string { return rapid.SampledFrom(choices).Draw(t, label) }
	request := func(subject, body string) step { return b.requestStep(subject, "", body) }
	internal := func(verb subjects.Verb, request proto.Message) func() string {
		return func() string { return errorCode(b.send("", kinds.Token, verb, request)) }
	}
	secret, token, text := one("secret", secretNames...), one("token", tokenNames...), one("text", tokenTexts...)
	ttl := durationpb.New(time.Millisecond << rapid.IntRange(0, 20).Draw(t, "ttl"))
	switch rapid.IntRange(0, 9).Draw(t, "credential step") {
	case 0, 1:
		body := fmt.Sprintf(`{"metadata":{"name":%q},"spec":{"value":%q}}`, secret, one("value", "1", "2"))
		return request("acme.secret."+one("verb", "create", "update"), body)
	case 2:
		return request("acme.secret.delete", fmt.Sprintf(`{"name":%q,"force":%t}`, secret, rapid.Bool().Draw(t, "force")))
	case 3:
		env := one("env", "", `{"name":"K","secret":"`+secret+`"}`)
		return request("acme.actor.update", fmt.Sprintf(`{"name":%q,"updateMask":"env","spec":{"env":[%s]}}`, one("actor", actorNames...), env))
	case 4, 5:
		return request("_.token.create", createToken(token, text, one("scope",
			`"scope":"WRITE","tenant":"acme"`, `"scope":"READ","tenant":"acme","ttl":"1ms"`,
			`"scope":"WRITE","tenant":"x"`, `"scope":"WORKER","names":["w"]`)))
	case 6:
		return request("_.token.revoke", `{"name":"`+token+`"}`)
	case 7:
		return internal(subjects.Expire, &v1.ExpireTokenRequest{Name: token})
	case 8:
		// A ticket's hash is that of a random text in a server, so no two tokens share one.
		return internal(subjects.Invite, &v1.InviteTokenRequest{Name: token, Hash: v1.TokenHash("ticket " + token), Ttl: ttl})
	default:
		return internal(subjects.Redeem, &v1.RedeemTokenRequest{
			Name: token, TicketHash: v1.TokenHash("ticket " + token), SessionHash: v1.TokenHash("session " + token), Ttl: ttl,
		})
	}
}

// checkCredentials compares the indexes of token hashes and of secrets' users with the objects.
func checkCredentials(t *rapid.T, s views.State) {
	for _, name := range tokenNames {
		if token := s.Token(name); token != nil && !proto.Equal(s.TokenWithHash(token.GetSpec().GetHash()), token) {
			t.Fatalf("the hash of %v finds %v", token, s.TokenWithHash(token.GetSpec().GetHash()))
		}
	}
	for _, text := range append([]string{"ticket m", "ticket n", "session m", "session n"}, tokenTexts...) {
		if token := s.TokenWithHash(v1.TokenHash(text)); token != nil && token.GetSpec().GetHash() != v1.TokenHash(text) {
			t.Fatalf("the former hash of %v still finds it", token)
		}
	}
	for _, secret := range secretNames {
		var want []kinds.Ref
		for _, name := range actorNames {
			actor := s.Actor("acme", name)
			env, deleting := actor.GetSpec().GetEnv(), actor.GetStatus().GetState() == v1.Actor_DELETING
			if len(env) > 0 && env[0].GetSecret() == secret && !deleting {
				want = append(want, kinds.RefOf(actor))
			}
		}
		if got, count := s.SecretUsers(kinds.Secret.Ref("acme", secret), 10); count != len(want) || !slices.Equal(got, want) {
			t.Fatalf("secret %s has the %d users %v, want %v", secret, count, got, want)
		}
	}
}
