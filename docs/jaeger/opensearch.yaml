# Jaeger v2 for a fleet, with its traces in OpenSearch. It keeps no state, so
# any number of copies can share one cluster.
#
#   OPENSEARCH_URL=http://127.0.0.1:9200 jaeger --config docs/jaeger/opensearch.yaml
#
# It listens on loopback until JAEGER_HOST says otherwise. Nothing here asks
# for a password: open it only to a network that you trust.
service:
  extensions: [jaeger_storage, jaeger_query]
  pipelines:
    traces:
      # No batch processor: without one, a sender waits while OpenSearch is
      # behind, and spans do not pile up in Jaeger.
      receivers: [otlp]
      exporters: [jaeger_storage_exporter]
  telemetry:
    metrics: {level: none}
    logs: {level: warn}

receivers:
  otlp:
    protocols:
      grpc: {endpoint: "${env:JAEGER_HOST:-127.0.0.1}:${env:JAEGER_OTLP_GRPC_PORT:-4317}"}
      http: {endpoint: "${env:JAEGER_HOST:-127.0.0.1}:${env:JAEGER_OTLP_HTTP_PORT:-4318}"}

exporters:
  jaeger_storage_exporter: {trace_storage: traces}

extensions:
  jaeger_storage:
    backends:
      traces:
        opensearch:
          server_urls: ["${env:OPENSEARCH_URL:-http://127.0.0.1:9200}"]
          indices:
            # These suit one node. On a cluster, set replicas to 1 or more.
            spans: {shards: 1, replicas: 0}
            services: {shards: 1, replicas: 0}
          # By default every tag is a nested document of its own, and each span
          # has about twenty. As fields they are indexed far faster.
          tags_as_fields: {all: true}
          bulk_processing: {workers: 2}
  jaeger_query:
    storage: {traces: traces}
    enable_tracing: false
    http: {endpoint: "${env:JAEGER_HOST:-127.0.0.1}:${env:JAEGER_UI_PORT:-16686}"}
    grpc: {endpoint: "127.0.0.1:${env:JAEGER_QUERY_GRPC_PORT:-16685}"}
    ui: {assets_path: "${env:JAEGER_UI_FILES:-}"}
