# Jaeger with its traces in memory. The addresses are those inside a container.
extensions:
  jaeger_storage:
    backends:
      memory: {memory: {max_traces: 100000}}
  jaeger_query:
    storage: {traces: memory}
    http: {endpoint: "${env:JAEGER_QUERY_ADDRESS:-0.0.0.0:16686}"}
    grpc: {endpoint: "${env:JAEGER_GRPC_ADDRESS:-127.0.0.1:16685}"}

receivers:
  otlp:
    protocols:
      grpc: {endpoint: "${env:JAEGER_OTLP_ADDRESS:-0.0.0.0:4317}"}

exporters:
  jaeger_storage_exporter: {trace_storage: memory}

service:
  extensions: [jaeger_storage, jaeger_query]
  telemetry: {metrics: {level: none}}
  pipelines:
    traces: {receivers: [otlp], exporters: [jaeger_storage_exporter]}
