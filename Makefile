BIN := $(CURDIR)/.bin
TOOLS := $(CURDIR)/.tools

# One set of compiler flags for releases, tests and tools, so that each package is compiled once.
export GOFLAGS := $(filter-out -trimpath,$(shell go env GOFLAGS)) -trimpath
export CGO_ENABLED := 0

# Tools are built from source at these versions, each into a folder of its own.
BUF := $(TOOLS)/buf@v1.75.0/buf
GOLANGCI_LINT := $(TOOLS)/golangci-lint@v2.15.0/golangci-lint
PROTOC_GEN_GO := $(TOOLS)/protoc-gen-go@v1.36.12/protoc-gen-go
NATS := $(TOOLS)/nats@v0.5.0/nats

buf_package := github.com/bufbuild/buf/cmd/buf
golangci-lint_package := github.com/golangci/golangci-lint/v2/cmd/golangci-lint
nats_package := github.com/nats-io/natscli/nats
protoc-gen-go_package := google.golang.org/protobuf/cmd/protoc-gen-go

# gVisor for the tests and the benchmark. It needs a newer Go, which the go command fetches, and a C compiler.
GVISOR_VERSION := v0.0.0-20261203234649-79e94b173005
GVISOR_GO := go1.27.3
GVISOR := $(TOOLS)/gvisor@$(GVISOR_VERSION)

.PHONY: build dist test-install breaking freeze demo demo-cluster demo-sandbox test-docs faults fuzz runsc test test-race test-e2e test-long test-boskos-client test-browser test-systemd bench bench-smoke soak lint generate-proto generate check-generated clean

build:
	go build -o "$(BIN)/roost" ./cmd/roost
	go build -o "$(BIN)/roost-counter" ./docs/examples/counter

VERSION ?= $(shell git describe --tags --always --dirty)
PLATFORMS ?= linux/amd64 linux/arm64 darwin/amd64 darwin/arm64
DIST := $(CURDIR)/.dist
stamped := github.com/roost/roost/cmd/roost/internal/cli

dist:
	rm -rf "$(DIST)"
	@set -e; for platform in $(PLATFORMS); do \
		name="roost_$(VERSION)_$${platform%/*}_$${platform#*/}"; echo "$$name.tar.gz"; \
		GOOS=$${platform%/*} GOARCH=$${platform#*/} go build -o "$(DIST)/$$name/roost" \
			-ldflags "-s -w -X $(stamped).release=$(VERSION) -X $(stamped).releaseCommit=$$(git rev-parse HEAD)" ./cmd/roost; \
		git archive HEAD README.md docs | tar -x -C "$(DIST)/$$name"; \
		chmod -R u=rwX,go=rX "$(DIST)/$$name"; \
		tar -C "$(DIST)" --owner=0 --group=0 --numeric-owner -czf "$(DIST)/$$name.tar.gz" "$$name"; \
		rm -r "$(DIST)/$$name"; \
	done
	cd "$(DIST)" && $(if $(shell command -v sha256sum),sha256sum,shasum -a 256) *.tar.gz > SHA256SUMS

# One archive for macOS shows that it still compiles.
test-install:
	$(MAKE) --no-print-directory dist PLATFORMS="$$(go env GOOS)/$$(go env GOARCH) darwin/arm64"
	test/install.sh

demo: build
	@"$(BIN)/roost" demo

demo-cluster: build
	@PATH="$(BIN):$$PATH" docs/examples/demo-cluster.sh

demo-sandbox: build
	@PATH="$(BIN):$$PATH:$(GVISOR)" docs/examples/demo-sandbox.sh

runsc: $(GVISOR)/runsc

# runsc comes last, so that a build which broke off is not taken for a whole one.
$(GVISOR)/runsc: export GOTOOLCHAIN := $(GVISOR_GO)
$(GVISOR)/runsc:
	GOBIN="$(GVISOR)/gvisor-bin" go install gvisor.dev/gvisor/runsc/cmd/sentry@$(GVISOR_VERSION)
	cd "$(GVISOR)/gvisor-bin" && mv sentry gvisor_sentry && \
	for pair in prewarmer:gvisor-sentry-prewarmer procumounter:gvisor-proc-umounter fdparking:runsc-fd-parking; do \
		$(CC) -O2 -static -nostdlib -ffreestanding -fno-stack-protector -fno-pie -no-pie -o "$${pair#*:}" \
			"$$(go env GOMODCACHE)/gvisor.dev/gvisor@$(GVISOR_VERSION)/runsc/$${pair%:*}/$${pair%:*}.c" || exit 1; \
	done
	GOBIN="$(GVISOR)" go install gvisor.dev/gvisor/runsc@$(GVISOR_VERSION)

# Every test that runs in one process, and the core of the end-to-end tests.
test:
	go test -short -count=1 -timeout 20m ./...

# The same under the race detector, which needs a C compiler.
test-race:
	CGO_ENABLED=1 go test -race -short -count=1 -timeout 30m ./...

# Every end-to-end test, with the crash tests and the tests of scale at their full size.
test-e2e:
	go test -count=1 -timeout 45m ./test/e2e -crashes=10 -customers=200 -crowd=250 -sleeps=200 $(E2E_FLAGS)

# The seeded tests again, with many more rounds.
test-long:
	go test -count=1 -timeout 30m ./test/integration -scale 10

# Each fuzz target whose name has FUZZ in it, for a time or for so many inputs (5000x). `go test -fuzz` would compile
# every dependency again to count its branches; this counts only in our packages and the readers of YAML and JSON.
FUZZ ?=
FUZZ_TIME ?= 2m
FUZZ_FLAGS ?=
fuzzed := github.com/roost/roost/... go.yaml.in/yaml/v3 github.com/go-json-experiment/json/...
fuzz:
	@grep -rHo --include='*_test.go' '^func Fuzz[A-Za-z]*' cmd commands events projections proto workers | grep ':func .*$(FUZZ)' | \
	while IFS=': ' read -r file _ target; do \
		echo "$$target, in $$file"; \
		go test $(fuzzed:%=-gcflags=%=-d=libfuzzer) -v -count=1 -run '^$$' "./$${file%/*}" -args $(FUZZ_FLAGS) -test.fuzz="^$$target$$" \
			-test.fuzztime=$(FUZZ_TIME) -test.fuzzminimizetime=100x -test.fuzzcachedir="$$(go env GOCACHE)/fuzz/roost" || exit 1; \
	done

# Needs root, for network namespaces, disk images and sandboxes. Fourteen rounds have each fault once.
FAULT_FLAGS ?= -rounds 100
faults: runsc
	go test -count=1 -timeout 60m -v ./test/faults $(FAULT_FLAGS)

# Boots Debian's kernel and this machine's systemd in QEMU, under software emulation.
GUEST_KERNEL := $(TOOLS)/guest-kernel
test-systemd: build runsc $(GUEST_KERNEL)/vmlinuz
	test/systemd/run.sh "$(GUEST_KERNEL)" "$(GVISOR)" "$(BIN)"

$(GUEST_KERNEL)/vmlinuz:
	test/systemd/unpack.sh "$(GUEST_KERNEL)"

# The manual's examples. DOCS_FLAGS='-run Pages/leases' runs one page.
test-docs: build $(NATS)
	PATH="$(dir $(NATS)):$$PATH:$(GVISOR)" go test -count=1 -timeout 30m ./test/docs $(DOCS_FLAGS) -bin "$(BIN)"

# Boskos's own client brings Kubernetes libraries, so it has a module of its own.
test-boskos-client:
	cd test/boskosclient && go test -count=1 -timeout 10m ./...

# The browser's driver has a module of its own too. Without chromium on PATH, or in $CHROMIUM, these tests skip.
test-browser:
	cd test/browser && go test -count=1 -timeout 10m -v ./...

bench:
	go run ./test/bench $(BENCH_FLAGS)

# Shows that the benchmark works, not how fast anything is.
bench-smoke:
	go run ./test/bench --rounds 1 --keys 1000 --duration 200ms --wakes 3 --programs 20 --tenants 50 --components 300 --console-actors 100,300 --items 100,1000 --idle 100ms --soak 3s

# Fails if memory, goroutines, descriptors or disk grow under a steady load.
SOAK ?= 20m
soak:
	go run ./test/bench --parts soak --soak $(SOAK)

# The messages as they were frozen. Logs hold them and clients speak them, so they may only be added to.
FROZEN := test/compat/testdata/messages.binpb.gz

breaking: $(BUF)
	"$(BUF)" breaking proto --against $(FROZEN)

freeze: breaking
	"$(BUF)" build proto --exclude-source-info --output $(FROZEN)

lint: $(GOLANGCI_LINT) $(BUF) breaking
	go vet ./...
	"$(GOLANGCI_LINT)" run ./...
	cd proto && "$(BUF)" lint && "$(BUF)" format --diff --exit-code
	go mod tidy -diff
	cd test/boskosclient && "$(GOLANGCI_LINT)" run ./... && go mod tidy -diff
	cd test/bench/etcd && "$(GOLANGCI_LINT)" run ./... && go mod tidy -diff
	cd test/browser && "$(GOLANGCI_LINT)" run ./... && go mod tidy -diff

GENERATED_DOCS ?= docs

generate-proto: $(BUF) $(PROTOC_GEN_GO)
	cd proto && PATH="$(dir $(PROTOC_GEN_GO)):$$PATH" "$(BUF)" generate $(GENERATE_FLAGS)

generate: generate-proto
	go build -o "$(BIN)/roost" ./cmd/roost
	"$(BIN)/roost" api openapi > "$(GENERATED_DOCS)/openapi.json"
	"$(BIN)/roost" api reference "$(GENERATED_DOCS)/reference"
	go run ./test/docs/metricspage > "$(GENERATED_DOCS)/reference/metrics.md"

check-generated:
	@fresh=$$(mktemp -d) && trap 'rm -rf "$$fresh"' EXIT && \
	$(MAKE) --no-print-directory generate GENERATE_FLAGS="--output $$fresh" GENERATED_DOCS="$$fresh" && \
	mkdir "$$fresh/committed" && cp proto/roost/v1/*.pb.go "$$fresh/committed" && \
	diff -r "$$fresh/committed" "$$fresh/roost/v1" && \
	diff docs/openapi.json "$$fresh" && \
	for page in "$$fresh"/reference/*; do diff "docs/reference/$${page##*/}" "$$page" || exit 1; done && \
	echo "generated code and docs are current"

$(BUF) $(GOLANGCI_LINT) $(NATS) $(PROTOC_GEN_GO):
	GOBIN="$(@D)" go install $($(@F)_package)@$(lastword $(subst @, ,$(@D)))

clean:
	rm -rf "$(BIN)" "$(TOOLS)" "$(DIST)"
