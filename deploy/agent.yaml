# An agent for each host. It finds the services with a JIT, and sends their figures to a gateway.
receivers:
  otelstats:
    collection_interval: 10s
    processes: {all: true}

processors:
  memory_limiter: {check_interval: 1s, limit_mib: 256}

exporters:
  otlp_grpc:
    endpoint: "${env:GATEWAY}" # its host and port
    tls:
      insecure: ${env:GATEWAY_INSECURE:-false} # true sends plain text
    sending_queue: {num_consumers: 1} # keeps each series in order through an outage
    retry_on_failure: {initial_interval: 1s, max_interval: 5s}

service:
  telemetry: {metrics: {level: none}}
  pipelines:
    metrics: {receivers: [otelstats], processors: [memory_limiter], exporters: [otlp_grpc]}
