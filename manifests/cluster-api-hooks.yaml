# Optional: lets Cluster API call Outfitter's lifecycle hooks. docs/cluster-api.md says what it needs.
apiVersion: v1
kind: Service
metadata: {name: outfitter-hooks, namespace: outfitter-system}
spec:
  selector: {app.kubernetes.io/name: outfitter}
  ports: [{name: hooks, port: 443, targetPort: 9443}]
---
apiVersion: runtime.cluster.x-k8s.io/v1beta2
kind: ExtensionConfig
metadata:
  name: outfitter
  annotations:
    # Cluster API takes the CA from this Secret's ca.crt.
    runtime.cluster.x-k8s.io/inject-ca-from-secret: outfitter-system/outfitter-tls
spec:
  clientConfig:
    service: {name: outfitter-hooks, namespace: outfitter-system, port: 443}
