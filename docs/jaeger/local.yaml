# Jaeger v2 for one machine: it listens on loopback only, and keeps traces in
# memory until it stops.
#
#   jaeger --config docs/jaeger/local.yaml
service:
  extensions: [jaeger_storage, jaeger_query]
  pipelines:
    traces:
      receivers: [otlp]
      exporters: [jaeger_storage_exporter]
  telemetry:
    metrics: {level: none}
    logs: {level: warn}

receivers:
  otlp:
    protocols:
      grpc: {endpoint: "127.0.0.1:${env:JAEGER_OTLP_GRPC_PORT:-4317}"}
      http: {endpoint: "127.0.0.1:${env:JAEGER_OTLP_HTTP_PORT:-4318}"}

exporters:
  jaeger_storage_exporter: {trace_storage: traces}

extensions:
  jaeger_storage:
    backends:
      traces:
        memory: {max_traces: 100000}
  jaeger_query:
    storage: {traces: traces}
    enable_tracing: false
    http: {endpoint: "127.0.0.1:${env:JAEGER_UI_PORT:-16686}"}
    grpc: {endpoint: "127.0.0.1:${env:JAEGER_QUERY_GRPC_PORT:-16685}"}
    # A Jaeger built from source has no UI of its own. Released ones do.
    ui: {assets_path: "${env:JAEGER_UI_FILES:-}"}
