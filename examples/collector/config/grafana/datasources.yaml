apiVersion: 1
datasources:
  - name: Prometheus
    uid: prometheus
    type: prometheus
    access: proxy
    url: http://prometheus:9090
    isDefault: true
    jsonData:
      timeInterval: 10s # the export interval; for a program with the SDK's default, use 60s
      exemplarTraceIdDestinations:
        # This is a plain URL, since Grafana 12 sends a link by data source a kind of query that Jaeger's does not take.
        - {name: trace_id, url: "http://localhost:16686/trace/$${__value.raw}", urlDisplayLabel: Open in Jaeger}
  - name: Jaeger
    uid: jaeger
    type: jaeger
    access: proxy
    url: http://jaeger:16686
