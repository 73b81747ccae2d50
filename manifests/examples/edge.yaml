# Two clusters, and two components on those labelled env=prod.
# Each cluster needs a Secret with its kubeconfig under the key `value`.
apiVersion: outfitter.dev/v1alpha1
kind: ManagedCluster
metadata:
  name: prod-1
  labels: {env: prod}
spec:
  kubeconfig: {secretRef: {name: prod-1-kubeconfig}}
---
apiVersion: outfitter.dev/v1alpha1
kind: ManagedCluster
metadata:
  name: staging-1
  labels: {env: staging}
spec:
  kubeconfig: {secretRef: {name: staging-1-kubeconfig}}
---
apiVersion: outfitter.dev/v1alpha1
kind: ManagedService
metadata:
  name: edge
spec:
  clusterSelector: {matchLabels: {env: prod}}
  components:
  - name: certificates
    helm:
      chart: {repository: https://charts.example.com, name: sample, version: 1.0.0}
  - name: ingress
    dependsOn: [certificates]
    helm:
      chart: {repository: https://charts.example.com, name: sample, version: 1.0.0}
      values: {replicas: 2}
