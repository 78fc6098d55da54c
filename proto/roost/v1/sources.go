package roostv1

import "embed"

// Sources are the .proto files, for their comments, which the compiled descriptors lack.
//
//go:embed *.proto
var Sources embed.FS
