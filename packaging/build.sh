#!/usr/bin/env bash
# Builds the static release binary for $GOOS and $GOARCH. Usage: build.sh FILE
# VERSION overrides the version that Go takes from git. TRIMPATH=false reuses an everyday build's cache.
set -euo pipefail
output=$1
[[ $output == /* ]] || output=$PWD/$output
cd "$(dirname "$0")/.."
CGO_ENABLED=0 go build -trimpath="${TRIMPATH:-true}" -ldflags "-s -w -X lifeboat/cmd.release=${VERSION:-}" -o "$output" ./cmd/lifeboat
