# An agent for each host. It finds the services with a JIT, takes OTLP from programs on the same host, and sends both to a gateway.
receivers:
  otelstats:
    collection_interval: 10s
    processes: {all: true}
  otlp:
    protocols:
      grpc: {endpoint: "${env:AGENT_ADDRESS:-localhost:4317}"}

processors:
  memory_limiter: {check_interval: 1s, limit_mib: 256}

exporters:
  otlp_grpc:
    endpoint: "${env:GATEWAY}" # such as https://gateway.internal:4317; http:// means plain text
    sending_queue: {num_consumers: 1} # keeps each series in order through an outage
    retry_on_failure: {initial_interval: 1s, max_interval: 5s}

service:
  telemetry: {metrics: {level: none}}
  pipelines:
    metrics: {receivers: [otelstats, otlp], processors: [memory_limiter], exporters: [otlp_grpc]}
    traces: {receivers: [otlp], processors: [memory_limiter], exporters: [otlp_grpc]}
