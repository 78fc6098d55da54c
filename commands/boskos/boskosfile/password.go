package boskosfile

import (
	"fmt"
	"strings"
)

const maxPasswordBytes = 4096

// ReadPassword reads a file such as Boskos's clients are given.
func ReadPassword(path string) (string, error) {
	text, err := readText(path, maxPasswordBytes)
	if err != nil {
		return "", err
	}
	password := strings.TrimSpace(string(text))
	if password == "" || strings.ContainsAny(password, "\r\n") {
		return "", fmt.Errorf("%s must hold one line, which is the password", path)
	}
	return password, nil
}
