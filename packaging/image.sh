#!/usr/bin/env bash
# Lays out everything that the container image holds. Usage: image.sh FOLDER
# Time zones are compiled into the binary.
set -euo pipefail
root=$1
user=65532

install -d "$root"/{etc/ssl/certs,usr/bin,data}
install -d -m 1777 "$root/tmp"
"$(dirname "$0")/build.sh" "$root/usr/bin/lifeboat"
install -m 644 /etc/ssl/certs/ca-certificates.crt "$root/etc/ssl/certs/"
install -D -m 644 "$(dirname "$0")/../LICENSE" "$root/usr/share/doc/lifeboat/LICENSE"
echo "lifeboat:x:$user:$user::/data:/sbin/nologin" >"$root/etc/passwd"
echo "lifeboat:x:$user:" >"$root/etc/group"
if [ "$(id -u)" = 0 ]; then
  chown "$user:$user" "$root/data"
fi
