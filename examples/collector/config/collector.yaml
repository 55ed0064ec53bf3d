# Sends metrics to Prometheus, with native histograms and exemplars intact, and spans to Jaeger.
receivers:
  otlp:
    protocols:
      # Inside a container. compose.yaml publishes both on loopback only.
      grpc: {endpoint: "0.0.0.0:4317"}
      http: {endpoint: "0.0.0.0:4318"}

processors:
  memory_limiter:
    check_interval: 1s
    limit_mib: 1024

exporters:
  # Prometheus's own OTLP receiver. Scraping the Collector's prometheus exporter would lose the exemplars.
  otlp_http/prometheus:
    endpoint: "http://${env:PROMETHEUS_ADDRESS:-prometheus:9090}/api/v1/otlp"
    sending_queue: {num_consumers: 1} # keeps each series in order
  otlp_grpc/jaeger:
    endpoint: "${env:JAEGER_OTLP_ADDRESS:-jaeger:4317}"
    tls: {insecure: true}

service:
  pipelines:
    metrics: {receivers: [otlp], processors: [memory_limiter], exporters: [otlp_http/prometheus]}
    traces: {receivers: [otlp], processors: [memory_limiter], exporters: [otlp_grpc/jaeger]}
