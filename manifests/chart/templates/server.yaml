{{- $etcd := .Values.etcd }}
{{- $replicas := kindIs "invalid" .Values.replicas | ternary ($etcd.servers | empty | ternary 1 2) .Values.replicas | int }}
{{- if and (gt $replicas 1) (not $etcd.servers) }}
{{- fail "more than one replica needs etcd.servers, since one process at a time can open the volume" }}
{{- end }}
apiVersion: apps/v1
kind: Deployment
metadata: {name: outfitter, namespace: "{{ .Release.Namespace }}"}
spec:
  replicas: {{ $replicas }}
  {{- if $etcd.servers }}
  strategy:
    type: RollingUpdate
    rollingUpdate: {maxUnavailable: 0}
  {{- else }}
  strategy: {type: Recreate}
  {{- end }}
  selector:
    matchLabels: {app.kubernetes.io/name: outfitter}
  template:
    metadata:
      labels:
        app.kubernetes.io/name: outfitter
        {{- if .Values.cloudIdentity.azureClientID }}
        azure.workload.identity/use: "true"
        {{- end }}
      {{- with .Values.extraCAs }}
      annotations: {outfitter.dev/extra-cas: {{ sha256sum . | quote }} }
      {{- end }}
    spec:
      serviceAccountName: outfitter
      # A running helm gets 20 seconds.
      terminationGracePeriodSeconds: 45
      {{- include "outfitter.pod" . | nindent 6 }}
      {{- if .Values.hostNetwork }}
      hostNetwork: true
      dnsPolicy: ClusterFirstWithHostNet
      {{- end }}
      {{- if $etcd.servers }}
      topologySpreadConstraints:
      - topologyKey: kubernetes.io/hostname
        maxSkew: 1
        whenUnsatisfiable: ScheduleAnyway
        labelSelector:
          matchLabels: {app.kubernetes.io/name: outfitter}
      {{- end }}
      containers:
      - name: outfitter
        {{- include "outfitter.container" . | nindent 8 }}
        args:
        - serve
        - --data-dir=/data
        - --logging-format=json
        {{- if ne .Release.Namespace "outfitter-system" }}
        - --namespace={{ .Release.Namespace }}
        {{- end }}
        {{- if ne (int .Values.port) 8443 }}
        - --secure-port={{ .Values.port }}
        {{- end }}
        {{- if .Values.hooks.enabled }}
        - --hook-port={{ .Values.hooks.port }}
        {{- end }}
        {{- with .Values.cloudIdentity.namespaces }}
        - {{ join "," . | print "--ambient-credentials-namespaces=" | quote }}
        {{- end }}
        {{- with $etcd.servers }}
        - {{ join "," . | print "--etcd-servers=" | quote }}
        {{- if $etcd.secretName }}
        - --etcd-cafile=/etcd/ca.crt
        - --etcd-certfile=/etcd/tls.crt
        - --etcd-keyfile=/etcd/tls.key
        {{- end }}
        {{- end }}
        {{- range .Values.extraArgs }}
        - {{ quote . }}
        {{- end }}
        {{- with .Values.proxy.url }}
        env:
        - {name: HTTPS_PROXY, value: {{ quote . }} }
        # git reads this one in lowercase alone.
        - {name: http_proxy, value: {{ quote . }} }
        - {name: NO_PROXY, value: {{ concat (list ".svc" ".cluster.local" "169.254.0.0/16" "fd00:ec2::/32" "metadata.google.internal") $.Values.proxy.noProxy | join "," | quote }} }
        {{- end }}
        ports: [{name: https, containerPort: {{ .Values.port }} }]
        startupProbe:
          httpGet: {path: /livez, port: https, scheme: HTTPS}
          periodSeconds: 1
          failureThreshold: 300
        readinessProbe:
          httpGet: {path: /readyz, port: https, scheme: HTTPS}
          timeoutSeconds: 5
        livenessProbe:
          httpGet: {path: /livez, port: https, scheme: HTTPS}
          timeoutSeconds: 5
          failureThreshold: 6
        {{- if $etcd.servers }}
        # Until the Service no longer leads here.
        lifecycle: {preStop: {sleep: {seconds: 5}}}
        {{- end }}
        resources: {{ toJson .Values.resources }}
        volumeMounts:
        {{- if and $etcd.servers $etcd.secretName }}
        - {name: etcd, mountPath: /etcd, readOnly: true}
        {{- end }}
        - {name: data, mountPath: /data}
        - {name: tmp, mountPath: /tmp}
        {{- if .Values.extraCAs }}
        - {name: extra-cas, mountPath: /etc/ssl/certs/extra.crt, subPath: extra.crt, readOnly: true}
        {{- end }}
      volumes:
      {{- if $etcd.servers }}
      - {name: data, emptyDir: {}}
      {{- with $etcd.secretName }}
      - {name: etcd, secret: {secretName: {{ quote . }} }}
      {{- end }}
      {{- else }}
      - {name: data, persistentVolumeClaim: {claimName: outfitter}}
      {{- end }}
      - {name: tmp, emptyDir: {}}
      {{- if .Values.extraCAs }}
      - {name: extra-cas, configMap: {name: outfitter-extra-cas}}
---
apiVersion: v1
kind: ConfigMap
metadata: {name: outfitter-extra-cas, namespace: "{{ .Release.Namespace }}"}
data: {extra.crt: {{ toJson .Values.extraCAs }} }
      {{- end }}
---
apiVersion: v1
kind: Service
metadata:
  name: outfitter
  namespace: "{{ .Release.Namespace }}"
  labels: {app.kubernetes.io/name: outfitter}
spec:
  selector: {app.kubernetes.io/name: outfitter}
  ports: [{name: https, port: 443, targetPort: https}]
---
# The server sets caBundle.
apiVersion: apiregistration.k8s.io/v1
kind: APIService
metadata: {name: v1alpha1.outfitter.dev}
spec:
  group: outfitter.dev
  version: v1alpha1
  groupPriorityMinimum: 1000
  versionPriority: 15
  service: {namespace: "{{ .Release.Namespace }}", name: outfitter, port: 443}
