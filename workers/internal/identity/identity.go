// Package identity signs the tokens by which an actor proves who it is to others, and
// serves the public keys. They open no door of Roost's.
package identity

import (
	"crypto/ecdsa"
	"crypto/sha256"
	"encoding/base64"
	"encoding/json"
	"fmt"
	"net/http"
	"strings"
	"sync"
	"time"

	"github.com/golang-jwt/jwt/v5"
	"github.com/google/uuid"
	"google.golang.org/protobuf/types/known/timestamppb"

	"github.com/roost/roost/proto/apierr"
	"github.com/roost/roost/proto/codec"
	"github.com/roost/roost/proto/respond"
	v1 "github.com/roost/roost/proto/roost/v1"
	"github.com/roost/roost/workers/internal/keys"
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

	mu  sync.Mutex
	key *signingKey
}

type signingKey struct {
	private *ecdsa.PrivateKey
	public  webKey
}

// webKey is a public key as RFC 7517 has it.
type webKey struct {
	Type      string `json:"kty"`
	Curve     string `json:"crv"`
	X         string `json:"x"`
	Y         string `json:"y"`
	ID        string `json:"kid"`
	Algorithm string `json:"alg"`
	Use       string `json:"use"`
}

type claims struct {
	jwt.RegisteredClaims
	Tenant string `json:"tenant"`
	Actor  string `json:"actor"`
	// UID tells the actor from an earlier one of its name.
	UID      string `json:"uid"`
	Template string `json:"template"`
}

func (i *Issuer) signingKey() (*signingKey, error) {
	i.mu.Lock()
	defer i.mu.Unlock()
	if i.key != nil {
		return i.key, nil
	}
	private, err := i.Ring.SigningKey()
	if err != nil {
		return nil, err
	}
	point, err := private.PublicKey.Bytes()
	if err != nil {
		return nil, err
	}
	encode, coordinates := base64.RawURLEncoding.EncodeToString, point[1:]
	public := webKey{Type: "EC", Curve: "P-256", X: encode(coordinates[:len(coordinates)/2]), Y: encode(coordinates[len(coordinates)/2:]), Algorithm: jwt.SigningMethodES256.Alg(), Use: "sig"}
	thumbprint := sha256.Sum256(fmt.Appendf(nil, `{"crv":%q,"kty":%q,"x":%q,"y":%q}`, public.Curve, public.Type, public.X, public.Y)) // RFC 7638
	public.ID = encode(thumbprint[:])
	i.key = &signingKey{private, public}
	return i.key, nil
}

// Sign returns a token for an actor that runs a template.
func (i *Issuer) Sign(actor, template *v1.Metadata, request *v1.IdentityTokenRequest) (*v1.IdentityToken, error) {
	ttl := defaultTTL
	if request.GetTtl() != nil {
		ttl = request.GetTtl().AsDuration()
	}
	var faults apierr.Faults
	if size := len(request.GetAudience()); size == 0 || size > maxAudienceBytes {
		faults.Add("audience", "must name whom the token is for, in 1 to %d bytes", maxAudienceBytes)
	}
	if ttl < time.Second || ttl > maxTTL {
		faults.Add("ttl", "is %s; it must be from 1s to %s", ttl, maxTTL)
	}
	if err := faults.Err(); err != nil {
		return nil, err
	}
	key, err := i.signingKey()
	if err != nil {
		return nil, err
	}
	now := time.Now()
	said := claims{
		RegisteredClaims: jwt.RegisteredClaims{
			Issuer: i.Name, Subject: actor.GetTenant() + "/" + actor.GetName(), Audience: jwt.ClaimStrings{request.GetAudience()},
			IssuedAt: jwt.NewNumericDate(now), ExpiresAt: jwt.NewNumericDate(now.Add(ttl)), ID: uuid.NewString(),
		},
		Tenant: actor.GetTenant(), Actor: actor.GetName(), UID: actor.GetUid(), Template: template.GetTenant() + "/" + template.GetName(),
	}
	token := jwt.NewWithClaims(jwt.SigningMethodES256, said)
	token.Header["kid"] = key.public.ID
	signed, err := token.SignedString(key.private)
	return &v1.IdentityToken{Token: signed, ExpireTime: timestamppb.New(said.ExpiresAt.Time)}, err
}

// ServeKeys answers with the JWK set.
func (i *Issuer) ServeKeys(w http.ResponseWriter, _ *http.Request) {
	key, err := i.signingKey()
	if err != nil {
		respond.Failure(codec.JSON, apierr.New(v1.Error_UNAVAILABLE, "the keys cannot be read")).ToHTTP(w) // the caller may be anyone
		return
	}
	serveJSON(w, map[string][]webKey{"keys": {key.public}})
}

// ServeDiscovery tells a verifier that knows only the issuer's URL where the keys are.
func (i *Issuer) ServeDiscovery(w http.ResponseWriter, _ *http.Request) {
	if !strings.Contains(i.Name, "://") {
		respond.Failure(codec.JSON, apierr.New(v1.Error_NOT_FOUND, "the server's --identity-issuer is not a URL; the keys are at %s", KeysPath)).ToHTTP(w)
		return
	}
	serveJSON(w, discovery{
		Issuer: i.Name, Keys: strings.TrimRight(i.Name, "/") + KeysPath,
		Responses: []string{"id_token"}, Subjects: []string{"public"}, Algorithms: []string{jwt.SigningMethodES256.Alg()},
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
