# Loads a backup from its standard input into the server's volume. docs/backup.md has the steps.
apiVersion: v1
kind: Pod
metadata: {name: restore, namespace: outfitter-system}
spec:
  restartPolicy: Never
  automountServiceAccountToken: false
  securityContext:
    runAsNonRoot: true
    runAsUser: 65532
    runAsGroup: 65532
    fsGroup: 65532
    seccompProfile: {type: RuntimeDefault}
  containers:
  - name: outfitter
    image: outfitter:0.1.0
    args: [restore, --filename=-, --data-dir=/data, --suspend]
    stdin: true
    stdinOnce: true
    securityContext:
      allowPrivilegeEscalation: false
      readOnlyRootFilesystem: true
      capabilities: {drop: [ALL]}
    volumeMounts: [{name: data, mountPath: /data}]
  volumes: [{name: data, persistentVolumeClaim: {claimName: outfitter}}]
