#!/usr/bin/env bash
# Installs what tests and benchmarks need into $LIFEBOAT_CACHE (default ~/.cache/lifeboat).
# What is already there is left alone. Usage: install.sh NAME...
set -euo pipefail

here=$(cd "$(dirname "$0")" && pwd)
cache=${LIFEBOAT_CACHE:-$HOME/.cache/lifeboat}
mkdir -p "$cache"
PATH=$cache/bin:$cache/conda/bin:$PATH

have() { command -v "$1" >/dev/null; }

fail() {
  echo "install.sh: $*" >&2
  exit 1
}

# from_conda COMMAND PACKAGE
from_conda() {
  have "$1" && return
  have micromamba || fail "$1 is missing: put it on PATH, or install micromamba and run this again"
  local verb=create
  [ -d "$cache/conda/conda-meta" ] && verb=install
  micromamba "$verb" -q -y -p "$cache/conda" -c conda-forge "$2"
}

# from_apt COMMAND PACKAGE
from_apt() {
  have "$1" && return
  { have apt-get && [ "$(id -u)" = 0 ]; } || fail "$1 is missing: install the package $2"
  apt-get update -qq
  DEBIAN_FRONTEND=noninteractive apt-get install -qq -y "$2"
}

# from_deb COMMAND PACKAGE takes one program out of a package, whose installation would start a server.
from_deb() {
  have "$1" && return
  have apt-get || fail "$1 is missing: put it on PATH"
  local work
  work=$(mktemp -d)
  (cd "$work" && { apt-get download -qq "$2" || { apt-get update -qq && apt-get download -qq "$2"; }; })
  dpkg-deb -x "$work"/*.deb "$work"
  install -D "$work/usr/bin/$1" "$cache/bin/$1"
  rm -rf "$work"
}

# console installs the console's type checker and browser driver.
console() {
  have npm || fail "npm is missing: install Node.js 20 or later"
  [ "$here/operate/node_modules/.package-lock.json" -nt "$here/operate/package-lock.json" ] ||
    npm ci --prefix "$here/operate" --no-audit --no-fund --loglevel=error
}

# from_maven POM FOLDER. The folder appears only once it is whole.
from_maven() {
  [ -d "$cache/$2" ] && return
  from_apt mvn maven
  local work
  work=$(mktemp -d "$cache/tmp.XXXXXX")
  cp "$1" "$work/pom.xml"
  mvn -q -B -f "$work/pom.xml" dependency:copy-dependencies -DincludeScope=runtime -DoutputDirectory="$work/jars"
  mv -T "$work/jars" "$cache/$2" || [ -d "$cache/$2" ]
  rm -rf "$work"
}

kafka_python() {
  [ -d "$cache/kafka-python-3.0.13" ] && return
  local work
  work=$(mktemp -d "$cache/tmp.XXXXXX")
  python3 -m pip install -q --disable-pip-version-check --target "$work" kafka-python==3.0.13 lz4 zstandard python-snappy
  mv -T "$work" "$cache/kafka-python-3.0.13"
}

serializers() {
  [ -d "$cache/serializers-1" ] && return
  local work
  work=$(mktemp -d "$cache/tmp.XXXXXX")
  python3 -m pip install -q --disable-pip-version-check --target "$work" 'confluent-kafka[avro,protobuf]==2.*' grpcio-tools
  mv -T "$work" "$cache/serializers-1"
}

kafkajs() {
  [ -x "$cache/kafkajs/node_modules/.bin/tsc" ] && return
  have npm || fail "kafkajs needs Node.js and npm"
  npm install --silent --no-audit --no-fund --prefix "$cache/kafkajs" kafkajs@2.2.4 typescript@5.9.3 @types/node@20
}

azurite() {
  [ -x "$cache/azurite/node_modules/.bin/azurite-blob" ] && return
  have npm || fail "azurite needs Node.js and npm"
  npm install --silent --no-audit --no-fund --prefix "$cache/azurite" azurite@3.35.0
}

fake_gcs_server() {
  [ -x "$cache/go/fake-gcs-server" ] || GOBIN=$cache/go go install github.com/fsouza/fake-gcs-server@v1.56.1
}

postgres() {
  have initdb || compgen -G '/usr/lib/postgresql/*/bin/initdb' >/dev/null || from_apt initdb postgresql
}

duckdb() {
  [ -d "$cache/duckdb-2.0.1" ] && return
  local work
  work=$(mktemp -d "$cache/tmp.XXXXXX")
  python3 -m pip install -q --disable-pip-version-check --target "$work" duckdb==2.0.1
  mv -T "$work" "$cache/duckdb-2.0.1"
}

oso() {
  [ -x "$cache/oso-0.25.2" ] && return
  have cargo || fail "the backup peer is written in Rust: install cargo, or benchmark with BENCH=-alone"
  mkdir -p "$cache/oso-build"
  cp -r "$here/peers/oso/." "$cache/oso-build"
  cargo build --release --manifest-path "$cache/oso-build/Cargo.toml"
  mv "$cache/oso-build/target/release/oso" "$cache/oso-0.25.2"
  rm -rf "$cache/oso-build"
}

for name in "$@"; do
  case $name in
    lint) from_conda golangci-lint golangci-lint=2.12 ;;
    minio) from_conda minio minio-server ;;
    promtool | prometheus) from_deb "$1" prometheus ;;
    chromium) from_apt chromium chromium ;;
    console) console ;;
    kcat) from_apt kcat kcat ;;
    kafka) from_maven "$here/peers/kafka/pom.xml" kafka-4.3.1 ;;
    kafka-2.8 | kafka-3.9) from_maven "$here/peers/$name/pom.xml" "$name" ;;
    java-apps) from_maven "$here/peers/java-apps/pom.xml" java-apps ;;
    java-2.8) from_maven "$here/peers/java-2.8/pom.xml" java-2.8 ;;
    kafka-python) kafka_python ;;
    serializers) serializers ;;
    kafkajs) kafkajs ;;
    azurite) azurite ;;
    fake-gcs-server) fake_gcs_server ;;
    postgres) postgres ;;
    duckdb) duckdb ;;
    oso) oso ;;
    *) fail "nothing is called $name" ;;
  esac
done
