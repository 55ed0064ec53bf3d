# Prometheus scrapes nothing here: the Collector pushes to it. See compose.yaml for the flags that this needs.
global:
  evaluation_interval: 15s

rule_files: [alerts.yaml]

storage:
  tsdb:
    # The Collector retries after an outage. Without this, one late point loses its whole request.
    out_of_order_time_window: 30m
