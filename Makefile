BIN := $(CURDIR)/.bin
TOOLS := $(CURDIR)/.tools

# Tools are built from source at these versions, each into a folder of its own.
BUF := $(TOOLS)/buf@v1.75.0/buf
GOLANGCI_LINT := $(TOOLS)/golangci-lint@v2.15.0/golangci-lint
PROTOC_GEN_GO := $(TOOLS)/protoc-gen-go@v1.36.12/protoc-gen-go

buf_package := github.com/bufbuild/buf/cmd/buf
golangci-lint_package := github.com/golangci/golangci-lint/v2/cmd/golangci-lint
protoc-gen-go_package := google.golang.org/protobuf/cmd/protoc-gen-go

.PHONY: build demo test test-long bench bench-smoke lint generate check-generated clean

build:
	CGO_ENABLED=0 go build -o "$(BIN)/roost" ./cmd/roost
	CGO_ENABLED=0 go build -o "$(BIN)/roost-counter" ./docs/examples/counter

demo: build
	@PATH="$(BIN):$$PATH" docs/examples/demo.sh

# The race detector needs a C compiler. Without one the tests run without it.
RACE ?= $(if $(filter 1,$(shell go env CGO_ENABLED)),-race)

test:
	go test $(RACE) -count=1 -timeout 15m ./...

# The seeded and the crash tests again, with many more rounds.
test-long:
	go test -count=1 -timeout 30m ./test/spine -run TestViewsAgree -rapid.checks=300
	go test -count=1 -timeout 30m ./test/e2e -run 'TestKill' -crashes=10

bench:
	go run ./test/bench $(BENCH_FLAGS)

# Shows that the benchmark works, not how fast anything is.
bench-smoke:
	go run ./test/bench --rounds 1 --duration 200ms --wakes 3 --programs 20 --idle 100ms

lint: $(GOLANGCI_LINT) $(BUF)
	go vet ./...
	"$(GOLANGCI_LINT)" run ./...
	cd proto && "$(BUF)" lint && "$(BUF)" format --diff --exit-code
	go mod tidy -diff

generate: $(BUF) $(PROTOC_GEN_GO)
	cd proto && PATH="$(dir $(PROTOC_GEN_GO)):$$PATH" "$(BUF)" generate $(GENERATE_FLAGS)

check-generated:
	@fresh=$$(mktemp -d) && trap 'rm -rf "$$fresh"' EXIT && \
	$(MAKE) --no-print-directory generate GENERATE_FLAGS="--output $$fresh" && \
	mkdir "$$fresh/committed" && cp proto/roost/v1/*.pb.go "$$fresh/committed" && \
	diff -r "$$fresh/committed" "$$fresh/roost/v1" && echo "generated code is current"

$(BUF) $(GOLANGCI_LINT) $(PROTOC_GEN_GO):
	GOBIN="$(@D)" go install $($(@F)_package)@$(lastword $(subst @, ,$(@D)))

clean:
	rm -rf "$(BIN)" "$(TOOLS)"
