{{- if .Values.etcd.servers }}
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata: {name: outfitter, namespace: "{{ .Release.Namespace }}"}
spec:
  maxUnavailable: 1
  selector:
    matchLabels: {app.kubernetes.io/name: outfitter}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata: {name: "outfitter:leader", namespace: "{{ .Release.Namespace }}"}
rules:
- apiGroups: [coordination.k8s.io]
  resources: [leases]
  verbs: [get, list, create, update, patch, delete]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata: {name: "outfitter:leader", namespace: "{{ .Release.Namespace }}"}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: "outfitter:leader"}
subjects: [{kind: ServiceAccount, name: outfitter, namespace: "{{ .Release.Namespace }}"}]
{{- end }}
