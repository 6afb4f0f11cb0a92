LIFEBOAT_CACHE ?= $(HOME)/.cache/lifeboat
export LIFEBOAT_CACHE
export PATH := $(LIFEBOAT_CACHE)/conda/bin:$(PATH)
# One set of compiled packages serves build, test, lint and interop.
export CGO_ENABLED = 0
# Property tests draw the same cases each time. RAPID_SEED=0 draws new ones.
export RAPID_SEED ?= 1

.PHONY: help build test race lint interop bench dist

help: ## list these targets
	@awk -F':.*## ' '/^[a-z]+:.*## / {printf "make %-8s %s\n", $$1, $$2}' Makefile

build: ## build bin/lifeboat
	go build -o bin/lifeboat ./cmd/lifeboat

test: ## run the tests that need only Go
	go test ./...

race: ## run them under the race detector (needs a C compiler)
	CGO_ENABLED=1 GORACE=atexit_sleep_ms=0 RAPID_CHECKS=20 go test -race ./...

lint: ## run golangci-lint and go vet, and check the console's types
	integration/install.sh lint console
	integration/operate/node_modules/.bin/tsc -p integration/operate
	golangci-lint run ./...
	go vet -tags interop,bench ./...

interop: build ## test the binary against real servers and clients; RUN=regexp picks tests
	LIFEBOAT_BIN=$(CURDIR)/bin/lifeboat go test -tags interop -count=1 -p 1 -timeout 30m -run '$(RUN)' ./integration/...

bench: build ## measure beside the peers; ROWS=regexp picks rows, BENCH='-h' lists the options
	LIFEBOAT_BIN=$(CURDIR)/bin/lifeboat go run -tags bench ./integration/bench -rows '$(ROWS)' $(BENCH)

dist: ## put archives and .debs in dist/; PLATFORMS=linux/amd64 builds fewer
	packaging/dist.sh dist $(PLATFORMS)
