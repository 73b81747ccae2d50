apiVersion: policy/v1
kind: PodDisruptionBudget
metadata: {name: outfitter, namespace: outfitter-system}
spec:
  maxUnavailable: 1
  selector:
    matchLabels: {app.kubernetes.io/name: outfitter}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata: {name: "outfitter:leader", namespace: outfitter-system}
rules:
- apiGroups: [coordination.k8s.io]
  resources: [leases]
  verbs: [get, list, create, update, patch, delete]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata: {name: "outfitter:leader", namespace: outfitter-system}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: "outfitter:leader"}
subjects: [{kind: ServiceAccount, name: outfitter, namespace: outfitter-system}]
