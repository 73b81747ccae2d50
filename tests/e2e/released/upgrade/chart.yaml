apiVersion: v1
kind: ConfigMap
metadata:
  name: {{ .Release.Name }}
data:
  version: {{ .Chart.Version }}
  values: {{ toJson .Values | quote }}
  {{- if not .Values.unprobed }}
  probe: intact
  {{- end }}
{{- with .Values.image }}
---
apiVersion: apps/v1
kind: Deployment
metadata:
  name: {{ $.Release.Name }}
spec:
  replicas: 1
  selector:
    matchLabels: {app: {{ $.Release.Name }}}
  template:
    metadata:
      labels: {app: {{ $.Release.Name }}}
    spec:
      containers: [{name: main, image: {{ quote . }}}]
{{- end }}
