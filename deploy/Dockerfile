# The agent's image, for daemonset.yaml. From the top of a checkout: docker build -f deploy/Dockerfile -t otelstats-agent .
FROM golang:1.26 AS build
WORKDIR /src
COPY . .
RUN make agent

FROM scratch
COPY --from=build /etc/ssl/certs/ca-certificates.crt /etc/ssl/certs/
COPY --from=build /src/bin/agent/otelstats-agent /
COPY deploy/agent.yaml /etc/otelstats/
ENTRYPOINT ["/otelstats-agent", "--config", "/etc/otelstats/agent.yaml"]
