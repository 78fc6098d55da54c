package roostv1

import (
	"crypto/sha256"
	"fmt"
)

// TokenHash is what a token's spec has in place of its text.
func TokenHash(text string) string { return fmt.Sprintf("sha256:%x", sha256.Sum256([]byte(text))) }
