# The agent on each node. It does not talk to the Kubernetes API: the gateway adds the pods' names, by container.id.
# Its namespace needs the label pod-security.kubernetes.io/enforce=privileged, where Pod Security is enforced.
apiVersion: apps/v1
kind: DaemonSet
metadata:
  name: otelstats-agent
spec:
  selector:
    matchLabels: {app: otelstats-agent}
  template:
    metadata:
      labels: {app: otelstats-agent}
    spec:
      automountServiceAccountToken: false
      nodeSelector: {kubernetes.io/os: linux}
      tolerations: [{operator: Exists}]
      containers:
        - name: agent
          image: otelstats-agent # built from Dockerfile, and pushed to your registry
          args: ["--set=receivers.otelstats.root_path=/hostfs"]
          env:
            - {name: GATEWAY, value: "gateway:4317"}
            - {name: GATEWAY_INSECURE, value: "true"} # unless the gateway has a certificate
            - {name: NODE_NAME, valueFrom: {fieldRef: {fieldPath: spec.nodeName}}}
          securityContext:
            runAsUser: 0 # Kubernetes gives added capabilities to no other user
            capabilities: {drop: [ALL], add: [SYS_PTRACE, DAC_READ_SEARCH]}
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            seccompProfile: {type: RuntimeDefault}
            # The default profile hides the processes that are under another. This field needs Kubernetes 1.30.
            appArmorProfile: {type: Unconfined}
            # SELinux denies an ordinary container the /proc entries of other domains.
            seLinuxOptions: {type: spc_t}
          resources:
            requests: {cpu: 10m, memory: 64Mi}
            limits: {memory: 320Mi}
          volumeMounts:
            - {name: proc, mountPath: /hostfs/proc, readOnly: true}
      volumes:
        - {name: proc, hostPath: {path: /proc}}
