apiVersion: apps/v1
kind: Deployment
metadata: {name: outfitter, namespace: outfitter-system}
spec:
  # One process at a time can open the store.
  replicas: 1
  strategy: {type: Recreate}
  selector:
    matchLabels: {app.kubernetes.io/name: outfitter}
  template:
    metadata:
      labels: {app.kubernetes.io/name: outfitter}
    spec:
      serviceAccountName: outfitter
      # A running helm gets 20 seconds.
      terminationGracePeriodSeconds: 45
      securityContext:
        runAsNonRoot: true
        runAsUser: 65532
        runAsGroup: 65532
        fsGroup: 65532
        fsGroupChangePolicy: OnRootMismatch
        seccompProfile: {type: RuntimeDefault}
      containers:
      - name: outfitter
        image: outfitter:0.1.0
        args: [serve, --data-dir=/data, --logging-format=json]
        ports: [{name: https, containerPort: 8443}]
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
        # There is no memory limit, since each running helm takes about 70 MB, and up to 32 may run.
        resources:
          requests: {cpu: 100m, memory: 512Mi}
        securityContext:
          allowPrivilegeEscalation: false
          readOnlyRootFilesystem: true
          capabilities: {drop: [ALL]}
        volumeMounts:
        - {name: data, mountPath: /data}
        - {name: tmp, mountPath: /tmp}
      volumes:
      - {name: data, persistentVolumeClaim: {claimName: outfitter}}
      - {name: tmp, emptyDir: {}}
---
apiVersion: v1
kind: Service
metadata:
  name: outfitter
  namespace: outfitter-system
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
  service: {namespace: outfitter-system, name: outfitter, port: 443}
