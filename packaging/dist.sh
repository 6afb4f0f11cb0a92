#!/usr/bin/env bash
# Makes an archive for each platform, a .deb for each Linux one, and their checksums.
# Usage: dist.sh FOLDER [OS/ARCH...]. The version is $VERSION, or else the latest git tag's.
set -euo pipefail
umask 022
mkdir -p "$1"
out=$(cd "$1" && pwd)
shift
[ $# -gt 0 ] || set -- linux/amd64 linux/arm64 darwin/amd64 darwin/arm64
cd "$(dirname "$0")/.."

VERSION=${VERSION:-$(git describe --tags --match 'v[0-9]*' 2>/dev/null || echo "0.0.0+$(git rev-parse --short HEAD)")}
export VERSION=${VERSION#v}
work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT

# common holds what every archive has beside the binary.
common() {
  local native
  native=$work/$(go env GOHOSTOS)/$(go env GOHOSTARCH)/lifeboat
  [ -x "$native" ] || packaging/build.sh "$native"
  mkdir -p "$work/common/completions"
  for shell in bash zsh fish; do
    "$native" completion "$shell" >"$work/common/completions/lifeboat.$shell"
  done
  git ls-files -z LICENSE README.md CONTRIBUTING.md docs configs examples | tar --null -T - -cf - | tar -xf - -C "$work/common"
}

# archive OS ARCH
archive() {
  local name=lifeboat_${VERSION}_$1_$2
  cp -R "$work/common" "$work/$name"
  cp "$work/$1/$2/lifeboat" "$work/$name/"
  tar -C "$work" --owner=0 --group=0 -czf "$out/$name.tar.gz" "$name"
  made+=("$name.tar.gz")
}

# deb ARCH
deb() {
  local root=$work/deb_$1 name=lifeboat_${VERSION}_$1.deb
  install -D "$work/linux/$1/lifeboat" "$root/usr/bin/lifeboat"
  install -D -m 644 configs/deploy/lifeboat.service "$root/lib/systemd/system/lifeboat.service"
  install -D -m 644 configs/deploy/lifeboat.yaml "$root/etc/lifeboat/lifeboat.yaml"
  install -D -m 644 "$work/common/completions/lifeboat.bash" "$root/usr/share/bash-completion/completions/lifeboat"
  install -D -m 644 "$work/common/completions/lifeboat.zsh" "$root/usr/share/zsh/vendor-completions/_lifeboat"
  install -D -m 644 "$work/common/completions/lifeboat.fish" "$root/usr/share/fish/vendor_completions.d/lifeboat.fish"
  install -D -m 644 LICENSE "$root/usr/share/doc/lifeboat/copyright"
  cp -R "$work/common"/{docs,configs,examples} "$root/usr/share/doc/lifeboat/"
  mkdir "$root/DEBIAN"
  echo /etc/lifeboat/lifeboat.yaml >"$root/DEBIAN/conffiles"
  cat >"$root/DEBIAN/control" <<CONTROL
Package: lifeboat
Version: $VERSION
Architecture: $1
Maintainer: The Lifeboat authors
Installed-Size: $(du -sk "$root" | cut -f1)
Recommends: ca-certificates
Section: database
Priority: optional
Description: backup, restore and mirroring for Kafka
 One binary that backs up, restores and mirrors Kafka clusters, runs
 connectors, and carries its own Kafka-protocol broker.
CONTROL
  dpkg-deb --root-owner-group -Zgzip -z6 --build "$root" "$out/$name" >/dev/null
  made+=("$name")
}

if [[ $* == *linux/* ]] && ! command -v dpkg-deb >/dev/null; then
  echo "dist.sh: a .deb needs dpkg-deb; install dpkg" >&2
  exit 1
fi
for platform in "$@"; do
  GOOS=${platform%/*} GOARCH=${platform#*/} packaging/build.sh "$work/$platform/lifeboat"
done
common
made=()
for platform in "$@"; do
  archive "${platform%/*}" "${platform#*/}"
  [[ $platform != linux/* ]] || deb "${platform#*/}"
done
cd "$out"
sha256sum "${made[@]}" | tee SHA256SUMS
