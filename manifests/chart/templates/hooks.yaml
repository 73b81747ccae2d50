{{- if .Values.hooks.enabled }}
apiVersion: v1
kind: Service
metadata: {name: outfitter-hooks, namespace: "{{ .Release.Namespace }}"}
spec:
  selector: {app.kubernetes.io/name: outfitter}
  ports: [{name: hooks, port: 443, targetPort: {{ .Values.hooks.port }} }]
---
apiVersion: runtime.cluster.x-k8s.io/v1beta2
kind: ExtensionConfig
metadata:
  name: outfitter
  annotations:
    # Cluster API takes the CA from this Secret's ca.crt.
    runtime.cluster.x-k8s.io/inject-ca-from-secret: {{ .Release.Namespace }}/outfitter-tls
spec:
  clientConfig:
    service: {name: outfitter-hooks, namespace: "{{ .Release.Namespace }}", port: 443}
{{- end }}
