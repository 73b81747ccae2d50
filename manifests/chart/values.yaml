image:
  # `scripts/release --push` sets it to where the image went.
  repository: outfitter
  # By default the chart's appVersion.
  tag: ""
  pullSecrets: []

# The volume of the store. It is not made with etcd, and is kept when the release is uninstalled.
storage:
  # By default the cluster's default StorageClass.
  className: ""
  size: 5Gi

# There is no memory limit, since each running helm takes about 70 MB, and up to 32 may run.
resources:
  requests: {cpu: 100m, memory: 512Mi}

# With servers, the objects are kept in an etcd of your own.
etcd:
  servers: []
  # A Secret with ca.crt, tls.crt and tls.key.
  secretName: ""
# More than one needs etcd. By default 1, and 2 with etcd.
replicas: null

# The lifecycle hooks of Cluster API.
hooks:
  enabled: false
  port: 9443

# For repositories and clouds. A cluster's proxy is in its kubeconfig.
proxy:
  url: ""
  noProxy: []
# Certificates in PEM, which are trusted beside the usual ones.
extraCAs: ""

# The server's own identity in a cloud, and the namespaces whose specs may use it.
cloudIdentity:
  awsRoleARN: ""
  azureClientID: ""
  googleServiceAccount: ""
  namespaces: []

# Both need the Prometheus Operator. The labels are those by which your Prometheus selects them.
serviceMonitor:
  enabled: false
  labels: {}
alerts:
  enabled: false
  labels: {}

# Lets nothing in but to the server's ports, and to those only `from`, if that is given. It must have the hub's API servers.
networkPolicy:
  enabled: false
  from: []

# Writes outfitter.backup to a volume of its own, which is kept when the release is uninstalled.
backup:
  enabled: false
  schedule: "0 * * * *"
  keep: 48
  # With `alerts` and kube-state-metrics, an alert fires when the newest is older.
  maxAgeHours: 3
  storage:
    className: ""
    size: 5Gi

port: 8443
# For a hub whose API server cannot reach pods, as on EKS with another CNI.
hostNetwork: false
extraArgs: []
nodeSelector: {}
tolerations: []
priorityClassName: ""
