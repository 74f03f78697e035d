#!/bin/sh
# Saves Jaeger's web UI into the folder $2, from a short run of the
# jaeger-all-in-one at $1. A Jaeger built with `go build` has only a placeholder.
set -eu
work=$(mktemp -d)
set -- "$1" "$2" $(for flag in admin.http.host-port collector.grpc-server.host-port collector.http-server.host-port \
	http-server.host-port query.grpc-server.host-port processor.jaeger-binary.server-host-port \
	processor.jaeger-compact.server-host-port processor.zipkin-compact.server-host-port; do echo "--$flag=127.0.0.1:0"; done)
jaeger=$1 ui=$2
shift 2
# Its two query servers need different addresses, and "00" is another way to ask for any free port.
JAEGER_DISABLED=true "$jaeger" "$@" --query.http-server.host-port=127.0.0.1:00 2>"$work/log" &
pid=$!
trap 'kill $pid; rm -rf "$work"' EXIT

for _ in $(seq 60); do
	address=$(sed -n 's/.*"http_addr":"\([^"]*\)".*/\1/p' "$work/log")
	[ -z "$address" ] || break
	sleep 1
done
[ -n "$address" ] || { cat "$work/log" >&2; exit 1; }

save() { curl -fsS --noproxy '*' --create-dirs -o "$work/ui/$1" "http://$address/$2"; }
save index.html ""
# The page names the scripts and styles, and they name the images.
for _ in 1 2; do
	for file in $(grep -rhoE 'static/(js|css|media)/[A-Za-z0-9_.-]+\.(js|css|svg|png)' "$work/ui" | sort -u); do
		save "$file" "$file"
	done
done
rm -rf "$ui"
mv "$work/ui" "$ui"
