display_name: otelstats Receiver
type: otelstats
github_project: otelstatsgo/otelstats-go

status:
  class: receiver
  stability:
    beta: [metrics, traces]
  disable_codecov_badge: true

tests:
  config:
    files:
      paths: [testdata/empty]
