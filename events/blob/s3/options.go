package s3

import (
	"fmt"
	"strings"

	"github.com/minio/minio-go/v7"
	"github.com/minio/minio-go/v7/pkg/encrypt"
)

// ParseAddressing takes "path", "virtual", or "" for what suits the endpoint.
func ParseAddressing(text string) (minio.BucketLookupType, error) {
	switch text {
	case "":
		return minio.BucketLookupAuto, nil
	case "path":
		return minio.BucketLookupPath, nil
	case "virtual":
		return minio.BucketLookupDNS, nil
	}
	return 0, fmt.Errorf("is %q; choose path or virtual", text)
}

// ParseEncryption takes "AES256", "aws:kms" and "aws:kms:KEY". It returns nil for "", which leaves it to the bucket.
func ParseEncryption(text string) (encrypt.ServerSide, error) {
	switch key, named := strings.CutPrefix(text, "aws:kms:"); {
	case text == "":
		return nil, nil
	case text == "AES256":
		return encrypt.NewSSE(), nil
	case text == "aws:kms":
		return encrypt.NewSSEKMS("", nil)
	case named && key != "":
		return encrypt.NewSSEKMS(key, nil)
	}
	return nil, fmt.Errorf("is %q; choose AES256, aws:kms or aws:kms:KEY", text)
}

// roleEndpoint is empty for the library's own choice. The library has one setting for the token service,
// the container's service and the machine's, so it gets the variable of the one that it will ask.
func roleEndpoint() string {
	switch {
	case variable("AWS_WEB_IDENTITY_TOKEN_FILE") != "":
		return variable("AWS_ENDPOINT_URL_STS")
	case variable("AWS_CONTAINER_CREDENTIALS_RELATIVE_URI", "AWS_CONTAINER_CREDENTIALS_FULL_URI") != "":
		return ""
	}
	return variable("AWS_EC2_METADATA_SERVICE_ENDPOINT")
}

// needsEqualParts reports whether a host is Cloudflare's R2, which refuses an upload whose parts differ in size.
func needsEqualParts(host string) bool {
	return strings.HasSuffix(strings.ToLower(host), ".r2.cloudflarestorage.com")
}
