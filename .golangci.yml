version: "2"

run:
  tests: true

linters:
  default: standard
  enable:
    - bodyclose
    - copyloopvar
    - durationcheck
    - errname
    - errorlint
    - exhaustive
    - forcetypeassert
    - gocognit
    - gocritic
    - intrange
    - misspell
    - nilerr
    - noctx
    - nolintlint
    - protogetter
    - revive
    - unconvert
    - unparam
    - usestdlibvars
    - wastedassign
  settings:
    exhaustive:
      default-signifies-exhaustive: true
      ignore-types: "^google.golang.org/protobuf/"
    gocognit:
      min-complexity: 25
    misspell:
      # A gRPC code's name.
      ignore-rules: [cancelled]
    nolintlint:
      require-explanation: true
      require-specific: true

formatters:
  enable: [gofmt, goimports]
  settings:
    goimports:
      local-prefixes: [github.com/roost/roost]

issues:
  max-issues-per-linter: 0
  max-same-issues: 0
