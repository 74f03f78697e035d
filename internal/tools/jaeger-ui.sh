#!/bin/sh
# Saves Jaeger's web UI into the folder $2, from a short run of the
# jaeger-all-in-one at $1. A Jaeger built with `go build` has only a placeholder.
set -eu
jaeger=$1 ui=$2 work=$(mktemp -d)
set --
for flag in admin.http.host-port collector.grpc-server.host-port collector.http-server.host-port \
	http-server.host-port query.grpc-server.host-port processor.jaeger-binary.server-host-port \
	processor.jaeger-compact.server-host-port processor.zipkin-compact.server-host-port; do
	set -- "$@" "--$flag=127.0.0.1:0"
done
# Its two query servers need different addresses, and "00" also means any free port.
: >"$work/log"
JAEGER_DISABLED=true "$jaeger" "$@" --query.http-server.host-port=127.0.0.1:00 2>"$work/log" &
pid=$!
trap 'kill $pid; rm -rf "$work"' EXIT

for _ in $(seq 60); do
	port=$(sed -n 's/.*"Starting HTTP server","port":\([0-9]*\).*/\1/p' "$work/log")
	[ -z "$port" ] || break
	sleep 1
done
[ -n "$port" ] || { cat "$work/log" >&2; exit 1; }

save() { curl -fsS --noproxy '*' --create-dirs -o "$work/ui/$1" "http://127.0.0.1:$port/$2"; }
save index.html ""
# The page names the scripts and styles, and they name the images.
for _ in 1 2; do
	for file in $(grep -rhoE 'static/(js|css|media)/[A-Za-z0-9_.-]+\.(js|css|svg|png)' "$work/ui" | sort -u); do
		save "$file" "$file"
	done
done
rm -rf "$ui"
mv "$work/ui" "$ui"
