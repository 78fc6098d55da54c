package ydb

import (
	"cmp"
	"context"
	"crypto/rsa"
	"crypto/tls"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"slices"
	"strings"
	"time"

	"github.com/golang-jwt/jwt/v5"
	"github.com/ydb-platform/ydb-go-genproto/Ydb_Auth_V1"
	"github.com/ydb-platform/ydb-go-genproto/protos/Ydb_Auth"
	"google.golang.org/grpc"

	"github.com/roost/roost/workers/provision"
)

// StaticCredentials are traded for a token by YDB's own login.
type StaticCredentials struct {
	Username     string         `yaml:"username"`
	PasswordFile provision.File `yaml:"passwordFile"`
}

// TokenExchange trades a signed JWT for a token, by RFC 8693.
type TokenExchange struct {
	Endpoint       string         `yaml:"endpoint"`
	CAFile         provision.File `yaml:"caFile"`
	PrivateKeyFile provision.File `yaml:"privateKeyFile"`
	KeyID          string         `yaml:"keyID"`
	SignAlg        string         `yaml:"signAlg"`
	Issuer         string         `yaml:"issuer"`
	Subject        string         `yaml:"subject"`
	Audience       string         `yaml:"audience"`
	ID             string         `yaml:"id"`
}

const bearer = "Bearer "

func (c *Cluster) prepareCredentials(dir string) (err error) {
	switch static, exchange := c.StaticCredentials, c.TokenExchange; {
	case c.AccessTokenFile != "" && (static != nil || exchange != nil), static != nil && exchange != nil:
		return errors.New("give at most one of accessTokenFile, staticCredentials and oauth2TokenExchange")
	case exchange != nil:
		return exchange.prepare(dir)
	case static != nil && static.Username == "":
		return errors.New("staticCredentials needs a username")
	case static != nil:
		provision.Resolve(dir, &static.PasswordFile)
		_, err = static.PasswordFile.Secret()
	default:
		_, err = c.AccessTokenFile.Secret()
	}
	return err
}

func (c *Cluster) token(ctx context.Context, conn *grpc.ClientConn) (string, error) {
	switch {
	case c.StaticCredentials != nil:
		return c.StaticCredentials.login(ctx, conn)
	case c.TokenExchange != nil:
		return c.TokenExchange.exchange(ctx)
	default:
		return c.AccessTokenFile.Secret()
	}
}

func (s *StaticCredentials) login(ctx context.Context, conn *grpc.ClientConn) (string, error) {
	password, err := s.PasswordFile.Secret()
	if err != nil {
		return "", err
	}
	var result Ydb_Auth.LoginResult
	request := &Ydb_Auth.LoginRequest{User: s.Username, Password: password}
	err = outcomeOf(Ydb_Auth_V1.NewAuthServiceClient(conn).Login(ctx, request)).read("log in", &result)
	return result.GetToken(), redact(password, err)
}

func (x *TokenExchange) prepare(dir string) error {
	provision.Resolve(dir, &x.PrivateKeyFile, &x.CAFile)
	algorithms := []string{"RS256", "RS384", "RS512", "PS256", "PS384", "PS512"}
	x.SignAlg = cmp.Or(strings.ToUpper(x.SignAlg), algorithms[0])
	switch endpoint, err := url.Parse(x.Endpoint); {
	case err != nil || endpoint.Scheme != "https" && endpoint.Scheme != "http" || endpoint.Host == "" || x.PrivateKeyFile == "":
		return errors.New("oauth2TokenExchange needs a privateKeyFile, and an endpoint that is an HTTP or HTTPS URL")
	case !slices.Contains(algorithms, x.SignAlg):
		return fmt.Errorf("signAlg is %q; choose from %s", x.SignAlg, strings.Join(algorithms, ", "))
	}
	_, keyErr := x.key()
	_, rootsErr := x.CAFile.Roots()
	return errors.Join(keyErr, rootsErr)
}

func (x *TokenExchange) key() (*rsa.PrivateKey, error) {
	text, err := x.PrivateKeyFile.Text()
	if err != nil {
		return nil, err
	}
	key, err := jwt.ParseRSAPrivateKeyFromPEM(text)
	if err != nil {
		return nil, fmt.Errorf("%s holds no RSA private key in PEM", x.PrivateKeyFile)
	}
	return key, nil
}

func (x *TokenExchange) assertion() (string, error) {
	const lifetime = 10 * time.Minute
	key, err := x.key()
	if err != nil {
		return "", err
	}
	now := time.Now()
	claims := jwt.RegisteredClaims{
		Issuer: x.Issuer, Subject: x.Subject, ID: x.ID,
		IssuedAt: jwt.NewNumericDate(now), ExpiresAt: jwt.NewNumericDate(now.Add(lifetime)),
	}
	if x.Audience != "" {
		claims.Audience = jwt.ClaimStrings{x.Audience}
	}
	token := jwt.NewWithClaims(jwt.GetSigningMethod(x.SignAlg), claims)
	if x.KeyID != "" {
		token.Header["kid"] = x.KeyID
	}
	return token.SignedString(key)
}

func (x *TokenExchange) exchange(ctx context.Context) (string, error) {
	assertion, keyErr := x.assertion()
	roots, rootsErr := x.CAFile.Roots()
	form := url.Values{
		"grant_type":           {"urn:ietf:params:oauth:grant-type:token-exchange"},
		"requested_token_type": {"urn:ietf:params:oauth:token-type:access_token"},
		"subject_token_type":   {"urn:ietf:params:oauth:token-type:jwt"},
		"subject_token":        {assertion},
	}
	request, err := http.NewRequestWithContext(ctx, http.MethodPost, x.Endpoint, strings.NewReader(form.Encode()))
	if err = cmp.Or(keyErr, rootsErr, err); err != nil {
		return "", err
	}
	request.Header.Set("Content-Type", "application/x-www-form-urlencoded")
	// Not through a client, which would follow a redirect with the assertion.
	transport := &http.Transport{
		Proxy: http.ProxyFromEnvironment, DisableKeepAlives: true,
		TLSClientConfig: &tls.Config{RootCAs: roots, MinVersion: tls.VersionTLS12},
	}
	response, err := transport.RoundTrip(request)
	if err != nil {
		return "", fmt.Errorf("exchange a token: %w", err)
	}
	defer func() { _ = response.Body.Close() }() // it was only read
	const maxReplyBytes = 1 << 20
	var reply struct {
		AccessToken string `json:"access_token"`
		Error       string `json:"error"`
	}
	_ = json.NewDecoder(io.LimitReader(response.Body, maxReplyBytes)).Decode(&reply) // then it has no token
	switch code := response.StatusCode; {
	case code == http.StatusOK && reply.AccessToken != "":
		return bearer + reply.AccessToken, nil
	case code == http.StatusOK, code == http.StatusTooManyRequests, code == http.StatusRequestTimeout, code >= http.StatusInternalServerError:
		return "", fmt.Errorf("exchange a token: the answer is %s, without a token", response.Status)
	default:
		return "", provision.Refuse("exchange a token: the answer is %s %.64s", response.Status, reply.Error)
	}
}
