{{- if .Values.backup.enabled }}
{{ include "outfitter.claim" (dict "release" .Release "name" "outfitter-backups" "storage" .Values.backup.storage) }}
---
apiVersion: v1
kind: ServiceAccount
metadata: {name: outfitter-backup, namespace: "{{ .Release.Namespace }}"}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata: {name: "outfitter-backup"}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: "outfitter:backup"}
subjects: [{kind: ServiceAccount, name: outfitter-backup, namespace: "{{ .Release.Namespace }}"}]
---
apiVersion: batch/v1
kind: CronJob
metadata: {name: outfitter-backup, namespace: "{{ .Release.Namespace }}"}
spec:
  schedule: {{ quote .Values.backup.schedule }}
  concurrencyPolicy: Forbid
  jobTemplate:
    spec:
      activeDeadlineSeconds: 1800
      template:
        spec:
          serviceAccountName: outfitter-backup
          restartPolicy: Never
          {{- include "outfitter.pod" . | nindent 10 }}
          containers:
          - name: backup
            {{- include "outfitter.container" . | nindent 12 }}
            args: [backup, --output=/backups/outfitter.backup, "--keep={{ .Values.backup.keep }}"]
            resources:
              requests: {cpu: 50m, memory: 128Mi}
            volumeMounts: [{name: backups, mountPath: /backups}]
          volumes: [{name: backups, persistentVolumeClaim: {claimName: outfitter-backups}}]
{{- end }}
