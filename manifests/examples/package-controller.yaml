# A controller on the hub that serves every workload cluster, as EKS Anywhere's package controller does.
# Each cluster gets four things on the hub: a namespace, a Secret in it, a Helm release and a PackageBundleController.
# They go when the cluster does. Nothing here talks to the workload cluster, or waits for a bundle to activate.
#
# It needs the PackageBundleController CRD, and the Secret `registry-mirror` beside the ManagedClusters.
apiVersion: v1
kind: Namespace
metadata: {name: eksa-packages}
---
apiVersion: outfitter.dev/v1alpha1
kind: ManagedService
metadata: {name: packages, namespace: eksa-system}
spec:
  clusterSelector: {}
  hubServiceAccountName: packages
  components:
  - name: namespace
    placement: Hub
    manifests:
      template: |
        apiVersion: v1
        kind: Namespace
        metadata:
          name: eksa-packages-{{ .Cluster.metadata.name }}
  - name: registry-mirror
    placement: Hub
    dependsOn: [namespace]
    secretCopy:
      source: registry-mirror
      namespace: eksa-packages-{{ .Cluster.metadata.name }}
      name: registry-mirror-secret
  - name: eks-anywhere-packages
    placement: Hub
    dependsOn: [registry-mirror]
    helm:
      chart: {repository: https://charts.example.com, name: eks-anywhere-packages, version: 1.0.0}
      namespace: eksa-packages
      crds: Skip
      valuesTemplate: |
        clusterName: {{ .Cluster.metadata.name }}
  - name: bundle-controller
    placement: Hub
    dependsOn: [eks-anywhere-packages]
    manifests:
      template: |
        apiVersion: packages.eks.amazonaws.com/v1alpha1
        kind: PackageBundleController
        metadata:
          name: {{ .Cluster.metadata.name }}
          namespace: eksa-packages
        spec: {upgradeCheckInterval: 24h}
---
# All that the components may do on the hub.
apiVersion: v1
kind: ServiceAccount
metadata: {name: packages, namespace: eksa-system}
---
# The namespaces are named after clusters yet to come, so these rights cannot be narrower than the whole hub.
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata: {name: eksa-packages}
rules:
- apiGroups: [""]
  resources: [namespaces, secrets]
  verbs: [get, watch, create, patch, delete]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata: {name: eksa-packages}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: eksa-packages}
subjects: [{kind: ServiceAccount, name: packages, namespace: eksa-system}]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata: {name: eksa-packages, namespace: eksa-packages}
rules:
# Helm's records, and the kinds that the chart has.
- apiGroups: [""]
  resources: [secrets, configmaps]
  verbs: [get, list, watch, create, update, patch, delete]
- apiGroups: [packages.eks.amazonaws.com]
  resources: [packagebundlecontrollers]
  verbs: [get, watch, create, patch, delete]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata: {name: eksa-packages, namespace: eksa-packages}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: eksa-packages}
subjects: [{kind: ServiceAccount, name: packages, namespace: eksa-system}]
