# docs/kubernetes.md in Fanfare's repository is the manual for this chart.

image:
  # Required. No image is published, so build the repository's Dockerfile and push it to your own registry.
  repository: ""
  # The chart's appVersion is used if this is empty.
  tag: ""
  # A digest, such as sha256:…, is used in place of the tag.
  digest: ""
  pullPolicy: IfNotPresent
imagePullSecrets: []

# SQLite allows one node. With 0, all nodes stop and the data stays.
replicaCount: 1

store:
  # This is sqlite, postgres or mongodb.
  type: sqlite
  # The Secret that holds the URL of PostgreSQL or MongoDB. An empty name means existingSecret.env.
  urlSecret:
    name: ""
    key: FANFARE_STORE
  # The volume for SQLite. It is kept when the release is uninstalled.
  volume:
    existingClaim: ""
    # An empty name means the cluster's default. SQLite needs block storage, and is not safe on NFS.
    storageClass: ""
    size: 10Gi

# The names of Secrets that you have made. The chart makes none.
existingSecret:
  # Each key becomes an environment variable, such as FANFARE_PUBLIC__SECRET. A change needs a restart.
  env: ""
  # Each key becomes a file in /etc/fanfare/secrets, for settings to name. A change applies without a restart.
  files: ""

# Fanfare's settings, as docs/settings.md lists them. They go into a ConfigMap, so secrets are refused here.
# A change to an app's settings applies without a restart. Any other change replaces the pods.
settings: {}
  # api_key_file: /etc/fanfare/secrets/api-keys
  # fcm:
  #   credentials: /etc/fanfare/secrets/service-account.json
  # public:
  #   origins: [https://shop.example]
  # retention: 90d

upgrade:
  # Set this for an upgrade to a new stored format, which a node migrates only while no other node is running.
  # SQLite's one node always stops before its successor starts.
  stopAllFirst: false

ingress:
  enabled: false
  className: ""
  annotations: {}
  host: ""
  tls:
    enabled: true
    # The Secret with the host's certificate. An empty name leaves the choice to the ingress controller.
    secretName: ""
  # `public` exposes only what browsers and phones call. `all` adds the API and the console, but never /metrics.
  routes: public
  # How many proxies add to X-Forwarded-For, the ingress controller included.
  # It becomes public.proxies in each app that does not set its own.
  proxies: 1

# This Service leads to the whole API and the console, in plain HTTP.
service:
  type: ClusterIP
  port: 8080
  annotations: {}

# Use "[::]" in a cluster whose pods have IPv6 addresses.
listenAddress: 0.0.0.0

# Both of these need the Prometheus Operator. Give them the labels by which your Prometheus selects them.
metrics:
  serviceMonitor:
    enabled: false
    labels: {}
    # Keep this under breaker.open_for, so that no opening of a breaker falls between two scrapes.
    interval: 5s
  prometheusRule:
    enabled: false
    labels: {}

probes:
  # A node answers nothing until it has migrated the store. This allows 30 minutes for that.
  startup:
    periodSeconds: 5
    timeoutSeconds: 3
    failureThreshold: 360
  liveness:
    periodSeconds: 10
    timeoutSeconds: 5
    failureThreshold: 6
  readiness:
    periodSeconds: 5
    timeoutSeconds: 3
    failureThreshold: 3

# A pod goes on serving for this long after it is told to stop, while the proxies learn that it is leaving.
preStopSeconds: 5
# By default this is preStopSeconds + send.timeout + 10 seconds. A time too short for the drain is refused.
terminationGracePeriodSeconds: null

# There is no budget for a single replica, which it could not keep available.
podDisruptionBudget:
  enabled: true
  maxUnavailable: 1

# The volume where an import over 4 MiB waits, such as {ephemeral: …}. By default it is an emptyDir on disk.
spoolVolume: {}

# The memory that a node needs grows with intake.window and send.window, so there is no limit by default.
resources:
  requests:
    cpu: 100m
    memory: 256Mi

serviceAccount:
  create: true
  name: ""
  annotations: {}

podSecurityContext:
  runAsNonRoot: true
  runAsUser: 10001
  runAsGroup: 10001
  fsGroup: 10001
  # Otherwise each mount would make the SQLite files readable by the group again.
  fsGroupChangePolicy: OnRootMismatch
  seccompProfile:
    type: RuntimeDefault
securityContext:
  allowPrivilegeEscalation: false
  readOnlyRootFilesystem: true
  capabilities:
    drop: [ALL]

nameOverride: ""
fullnameOverride: ""
deploymentAnnotations: {}
podAnnotations: {}
podLabels: {}
priorityClassName: ""
nodeSelector: {}
tolerations: []
affinity: {}
# If this is empty, several replicas prefer different machines.
topologySpreadConstraints: []

# More arguments for `fanfare serve`, such as --paused after a restore.
extraArgs: []
extraEnv: []
extraVolumes: []
extraVolumeMounts: []
# One with `restartPolicy: Always`, such as a database proxy, keeps running until Fanfare has stopped.
initContainers: []
