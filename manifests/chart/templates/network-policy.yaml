{{- if .Values.networkPolicy.enabled }}
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata: {name: outfitter, namespace: "{{ .Release.Namespace }}"}
spec:
  podSelector:
    matchLabels: {app.kubernetes.io/name: outfitter}
  policyTypes: [Ingress]
  ingress:
  - ports:
    - port: {{ .Values.port }}
    {{- if .Values.hooks.enabled }}
    - port: {{ .Values.hooks.port }}
    {{- end }}
    {{- with .Values.networkPolicy.from }}
    from: {{ toJson . }}
    {{- end }}
{{- end }}
