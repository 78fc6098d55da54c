package certs

import (
	"crypto/sha1"
	"crypto/x509/pkix"
	"encoding/asn1"
	"encoding/binary"
	"strings"
)

// subjectHash is what `openssl x509 -subject_hash` prints: the start of the SHA-1 of
// the subject's parts, each with its text in one spelling.
func subjectHash(rawSubject []byte) (uint32, error) {
	var subject pkix.RDNSequence
	if _, err := asn1.Unmarshal(rawSubject, &subject); err != nil {
		return 0, err
	}
	hash := sha1.New()
	for _, part := range subject {
		for i, attribute := range part {
			if text, ok := attribute.Value.(string); ok {
				part[i].Value = asn1.RawValue{Tag: asn1.TagUTF8String, Bytes: []byte(canonical(text))}
			}
		}
		encoded, err := asn1.Marshal(part)
		if err != nil {
			return 0, err
		}
		hash.Write(encoded)
	}
	return binary.LittleEndian.Uint32(hash.Sum(nil)), nil
}

// canonical folds spaces and case, of ASCII only.
func canonical(text string) string {
	words := strings.FieldsFunc(text, func(r rune) bool { return strings.ContainsRune(" \t\n\v\f\r", r) })
	return strings.Map(func(r rune) rune {
		if 'A' <= r && r <= 'Z' {
			return r + 'a' - 'A'
		}
		return r
	}, strings.Join(words, " "))
}
