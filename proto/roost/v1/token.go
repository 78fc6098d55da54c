package roostv1

import (
	"crypto/sha256"
	"encoding/hex"
)

// TokenHash is what a token's spec has in place of its text.
func TokenHash(text string) string {
	sum := sha256.Sum256([]byte(text))
	return string(hex.AppendEncode(append(make([]byte, 0, len("sha256:")+2*sha256.Size), "sha256:"...), sum[:]))
}
