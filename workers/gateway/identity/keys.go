package identity

import (
	"crypto"
	"crypto/sha256"
	"encoding/base64"
	"fmt"
	"math/big"

	"github.com/golang-jwt/jwt/v5"

	v1 "github.com/roost/roost/proto/roost/v1"
	"github.com/roost/roost/workers/keys"
)

// algorithms are those that tokens are signed with, the default first.
var algorithms = []v1.IdentityTokenRequest_Algorithm{v1.IdentityTokenRequest_ES256, v1.IdentityTokenRequest_RS256}

type signingKey struct {
	method  jwt.SigningMethod
	private crypto.Signer
	public  webKey
}

// webKey is a public key as RFC 7517 has it.
type webKey struct {
	Type      string `json:"kty"`
	Curve     string `json:"crv,omitempty"`
	X         string `json:"x,omitempty"`
	Y         string `json:"y,omitempty"`
	Modulus   string `json:"n,omitempty"`
	Exponent  string `json:"e,omitempty"`
	ID        string `json:"kid"`
	Algorithm string `json:"alg"`
	Use       string `json:"use"`
}

func (i *Issuer) signingKey(algorithm v1.IdentityTokenRequest_Algorithm) (*signingKey, error) {
	i.mu.Lock()
	defer i.mu.Unlock()
	key, load := &i.ecKey, loadECKey
	if algorithm == v1.IdentityTokenRequest_RS256 {
		key, load = &i.rsaKey, loadRSAKey
	}
	var err error
	if *key == nil {
		*key, err = load(i.Ring)
	}
	return *key, err
}

func encode(data []byte) string { return base64.RawURLEncoding.EncodeToString(data) }

// thumbprint takes a key's required members in the form of RFC 7638.
func thumbprint(members string) string {
	sum := sha256.Sum256([]byte(members))
	return encode(sum[:])
}

func loadECKey(ring *keys.Ring) (*signingKey, error) {
	private, err := ring.SigningKey()
	if err != nil {
		return nil, err
	}
	point, err := private.PublicKey.Bytes()
	if err != nil {
		return nil, err
	}
	method, coordinates := jwt.SigningMethodES256, point[1:]
	public := webKey{Type: "EC", Curve: "P-256", Algorithm: method.Alg(), Use: "sig"}
	public.X, public.Y = encode(coordinates[:len(coordinates)/2]), encode(coordinates[len(coordinates)/2:])
	public.ID = thumbprint(fmt.Sprintf(`{"crv":%q,"kty":%q,"x":%q,"y":%q}`, public.Curve, public.Type, public.X, public.Y))
	return &signingKey{method, private, public}, nil
}

func loadRSAKey(ring *keys.Ring) (*signingKey, error) {
	private, err := ring.RSASigningKey()
	if err != nil {
		return nil, err
	}
	method := jwt.SigningMethodRS256
	public := webKey{Type: "RSA", Algorithm: method.Alg(), Use: "sig"}
	public.Modulus, public.Exponent = encode(private.N.Bytes()), encode(big.NewInt(int64(private.E)).Bytes())
	public.ID = thumbprint(fmt.Sprintf(`{"e":%q,"kty":%q,"n":%q}`, public.Exponent, public.Type, public.Modulus))
	return &signingKey{method, private, public}, nil
}
