// Package identity signs the tokens by which an actor proves who it is to others, and
// serves the public keys. Roost's own API accepts none of them. It runs on a server.
package identity

import (
	"encoding/json"
	"net/http"
	"strings"
	"sync"
	"time"

	"github.com/golang-jwt/jwt/v5"
	"github.com/google/uuid"
	"google.golang.org/protobuf/types/known/timestamppb"

	"github.com/roost/roost/commands/api/respond"
	"github.com/roost/roost/proto/apierr"
	"github.com/roost/roost/proto/codec"
	v1 "github.com/roost/roost/proto/roost/v1"
	"github.com/roost/roost/workers/keys"
)

// The paths on a server's HTTP address that need no token.
const (
	KeysPath      = "/.well-known/jwks.json"
	DiscoveryPath = "/.well-known/openid-configuration"
)

const (
	defaultTTL       = 5 * time.Minute
	maxTTL           = time.Hour
	maxAudienceBytes = 512
)

// Issuer is safe for concurrent use.
type Issuer struct {
	// Name is the claim iss.
	Name string
	Ring *keys.Ring

	mu            sync.Mutex
	ecKey, rsaKey *signingKey
}

type claims struct {
	jwt.RegisteredClaims
	Tenant string `json:"tenant"`
	Actor  string `json:"actor"`
	// UID tells the actor from an earlier one of its name.
	UID      string `json:"uid"`
	Template string `json:"template"`
}

// Sign returns a token for an actor that runs a template.
func (i *Issuer) Sign(actor, template *v1.Metadata, request *v1.IdentityTokenRequest) (*v1.IdentityToken, error) {
	ttl := defaultTTL
	if request.GetTtl() != nil {
		ttl = request.GetTtl().AsDuration()
	}
	var violations apierr.Faults
	if size := len(request.GetAudience()); size == 0 || size > maxAudienceBytes {
		violations.Add("audience", "must name whom the token is for, in 1 to %d bytes", maxAudienceBytes)
	}
	if ttl < time.Second || ttl > maxTTL {
		violations.Add("ttl", "is %s; it must be from 1s to %s", ttl, maxTTL)
	}
	if err := violations.Err(); err != nil {
		return nil, err
	}
	key, err := i.signingKey(request.GetAlgorithm())
	if err != nil {
		return nil, err
	}
	now := time.Now()
	asserted := claims{
		RegisteredClaims: jwt.RegisteredClaims{
			Issuer: i.Name, Subject: actor.GetTenant() + "/" + actor.GetName(), Audience: jwt.ClaimStrings{request.GetAudience()},
			IssuedAt: jwt.NewNumericDate(now), ExpiresAt: jwt.NewNumericDate(now.Add(ttl)), ID: uuid.NewString(),
		},
		Tenant: actor.GetTenant(), Actor: actor.GetName(), UID: actor.GetUid(), Template: template.GetTenant() + "/" + template.GetName(),
	}
	token := jwt.NewWithClaims(key.method, asserted)
	token.Header["kid"] = key.public.ID
	signed, err := token.SignedString(key.private)
	return &v1.IdentityToken{Token: signed, ExpireTime: timestamppb.New(asserted.ExpiresAt.Time)}, err
}

// WithPublicKeys answers the requests for the keys, which need no token, and passes on the rest.
func (i *Issuer) WithPublicKeys(rest http.Handler) http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		switch path := r.URL.Path; {
		case path != KeysPath && path != DiscoveryPath:
			rest.ServeHTTP(w, r)
		case r.Method != http.MethodGet:
			respond.WrongMethod(w, http.MethodGet)
		case path == KeysPath:
			i.ServeKeys(w, r)
		default:
			i.serveDiscovery(w, r)
		}
	})
}

// ServeKeys answers with the JWK set.
func (i *Issuer) ServeKeys(w http.ResponseWriter, _ *http.Request) {
	var public []webKey
	for _, algorithm := range algorithms {
		key, err := i.signingKey(algorithm)
		if err != nil {
			// The cause is left out, since the caller may be anyone.
			respond.Failure(codec.JSON, apierr.New(v1.Error_UNAVAILABLE, "the keys cannot be read")).ToHTTP(w)
			return
		}
		public = append(public, key.public)
	}
	serveJSON(w, map[string][]webKey{"keys": public})
}

// serveDiscovery tells a verifier that knows only the issuer's URL where the keys are.
func (i *Issuer) serveDiscovery(w http.ResponseWriter, _ *http.Request) {
	if !strings.Contains(i.Name, "://") {
		err := apierr.New(v1.Error_NOT_FOUND, "the server's --identity-issuer is not a URL; the keys are at %s", KeysPath)
		respond.Failure(codec.JSON, err).ToHTTP(w)
		return
	}
	serveJSON(w, discovery{
		Issuer: i.Name, Keys: strings.TrimRight(i.Name, "/") + KeysPath,
		Responses: []string{"id_token"}, Subjects: []string{"public"},
		Algorithms: []string{jwt.SigningMethodES256.Alg(), jwt.SigningMethodRS256.Alg()},
	})
}

type discovery struct {
	Issuer     string   `json:"issuer"`
	Keys       string   `json:"jwks_uri"`
	Responses  []string `json:"response_types_supported"`
	Subjects   []string `json:"subject_types_supported"`
	Algorithms []string `json:"id_token_signing_alg_values_supported"`
}

func serveJSON[T discovery | map[string][]webKey](w http.ResponseWriter, document T) {
	text, _ := json.Marshal(document) // it has only strings
	w.Header().Set("Cache-Control", "max-age=300")
	respond.Reply{Format: codec.JSON, Body: text}.ToHTTP(w)
}
