# Gives the hub's view, edit and admin roles the Outfitter kinds. No role writes /status: it is the server's record of
# what it has installed.
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: "outfitter:view"
  labels: {rbac.authorization.k8s.io/aggregate-to-view: "true"}
rules:
- apiGroups: [outfitter.dev]
  resources: ["*"]
  verbs: [get, list, watch]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: "outfitter:edit"
  labels: {rbac.authorization.k8s.io/aggregate-to-edit: "true"}
rules:
- apiGroups: [outfitter.dev]
  resources: [clusteraddons, clusterdiscoveries, managedclusters, managedservices, servicetemplates]
  verbs: [get, list, watch, create, update, patch, delete, deletecollection]
---
# For `outfitter join --agent`, since one can grant only what one has. Whoever opens a tunnel gets that cluster's Secrets.
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: "outfitter:tunnels"
  labels: {rbac.authorization.k8s.io/aggregate-to-admin: "true"}
rules:
- apiGroups: [outfitter.dev]
  resources: [managedclusters/tunnel]
  verbs: [create, watch]
---
# For `outfitter backup`. Bind it with a ClusterRoleBinding.
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata: {name: "outfitter:backup"}
rules:
- apiGroups: [outfitter.dev]
  resources: ["*"]
  verbs: [list]
- apiGroups: [""]
  resources: [namespaces]
  resourceNames: [kube-system]
  verbs: [get]
---
# For Prometheus. Bind it with a ClusterRoleBinding.
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata: {name: "outfitter:metrics"}
rules:
- nonResourceURLs: [/metrics]
  verbs: [get]
