{{- if .Values.serviceMonitor.enabled }}
apiVersion: v1
kind: ServiceAccount
metadata: {name: outfitter-metrics, namespace: "{{ .Release.Namespace }}"}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata: {name: "outfitter-metrics"}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: "outfitter:metrics"}
subjects: [{kind: ServiceAccount, name: outfitter-metrics, namespace: "{{ .Release.Namespace }}"}]
---
apiVersion: v1
kind: Secret
type: kubernetes.io/service-account-token
metadata:
  name: outfitter-metrics
  namespace: "{{ .Release.Namespace }}"
  annotations: {kubernetes.io/service-account.name: outfitter-metrics}
---
apiVersion: monitoring.coreos.com/v1
kind: ServiceMonitor
metadata: {name: outfitter, namespace: "{{ .Release.Namespace }}", labels: {{ toJson .Values.serviceMonitor.labels }} }
spec:
  selector:
    matchLabels: {app.kubernetes.io/name: outfitter}
  endpoints:
  - port: https
    scheme: https
    # A series' `namespace` is that of its service or cluster.
    honorLabels: true
    authorization: {credentials: {name: outfitter-metrics, key: token}}
    tlsConfig:
      serverName: outfitter.{{ .Release.Namespace }}.svc
      ca: {secret: {name: outfitter-tls, key: ca.crt}}
{{- end }}
{{- if .Values.alerts.enabled }}
---
apiVersion: monitoring.coreos.com/v1
kind: PrometheusRule
metadata: {name: outfitter, namespace: "{{ .Release.Namespace }}", labels: {{ toJson .Values.alerts.labels }} }
spec:
  groups:
  {{- (.Files.Get "alerts.yaml" | fromYaml).groups | toYaml | nindent 2 }}
  {{- if .Values.backup.enabled }}
  - name: outfitter-backup
    rules:
    - alert: OutfitterBackupTooOld
      {{- $job := printf `{namespace=%q, cronjob="outfitter-backup"}` .Release.Namespace }}
      expr: |-
        absent(time() - (kube_cronjob_status_last_successful_time{{ $job }} or kube_cronjob_created{{ $job }}) < {{ .Values.backup.maxAgeHours }} * 3600)
      for: 15m
      labels: {severity: warning}
      annotations: {summary: "No backup has succeeded for {{ .Values.backup.maxAgeHours }} hours, or kube-state-metrics does not tell."}
  {{- end }}
{{- end }}
