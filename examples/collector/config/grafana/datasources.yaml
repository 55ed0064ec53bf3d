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
        # The first link works for everyone. The second opens Explore, which needs a login as an editor.
        - {name: trace_id, url: "http://localhost:16686/trace/$${__value.raw}", urlDisplayLabel: Open in Jaeger}
        - {name: trace_id, datasourceUid: jaeger}
  - name: Jaeger
    uid: jaeger
    type: jaeger
    access: proxy
    url: http://jaeger:16686
