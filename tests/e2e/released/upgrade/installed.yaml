# The first revision of everything. The test changes each `probe` on the clusters, to see it put back.
apiVersion: v1
kind: Secret
metadata: {name: login}
stringData: {username: lab, password: lab}
---
apiVersion: v1
kind: Secret
metadata: {name: values}
stringData: {values.yaml: "fromSecret: first", probe: intact}
---
apiVersion: v1
kind: ConfigMap
metadata: {name: values}
data: {values.yaml: "fromConfigMap: first"}
---
apiVersion: v1
kind: ServiceAccount
metadata: {name: addons}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata: {name: addons}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: cluster-admin}
subjects: [{kind: ServiceAccount, name: addons, namespace: fleet}]
---
apiVersion: outfitter.dev/v1alpha1
kind: ServiceTemplate
metadata: {name: app}
spec:
  chart: {repository: CHARTS/public, name: app, version: 1.0.0}
  values: {fromTemplate: true}
---
apiVersion: outfitter.dev/v1alpha1
kind: ManagedService
metadata: {name: edge}
spec:
  clusterSelector: {matchLabels: {fleet: edge}}
  rollout:
    maxConcurrent: 50%
    waves:
    - {name: canary, selector: {matchLabels: {ring: canary}}, soak: 1s}
    - {name: prod, selector: {matchLabels: {ring: prod}}, manual: true}
  priority: 200
  components:
  - name: web
    drift: {ignore: [{kind: Deployment, name: web, paths: [/spec/replicas]}]}
    waitForPostCondition: &deployed
      objects: [{key: web, apiVersion: apps/v1, kind: Deployment, namespace: web, name: web}]
      expression: web.status.readyReplicas > 0
    helm:
      chart: {repository: CHARTS/private/, name: app, version: 1.x, secretRef: {name: login}}
      values: {image: "app:1", numbers: [1, 2.5, 1000000], nested: {empty: {}, text: "é \"<&>\""}}
      valuesTemplate: "zone: {{ .Cluster.spec.vars.zone }}"
      valuesFrom:
      - {kind: Secret, name: values}
      - {kind: ConfigMap, name: values}
      - {kind: ConfigMap, name: absent, key: other.yaml, optional: true}
  - name: delivered
    drift: {policy: Correct, ignore: [{kind: ConfigMap, paths: [/data/extra]}]}
    helm:
      delivery: Sveltos
      releaseName: "to-{{ .Cluster.metadata.name }}"
      chart: {repository: CHARTS/public, name: app, version: 1.0.0, secretRef: {name: login}}
      values: {revision: first, unprobed: true}
      crds: Create
  - name: raw
    manifests:
      raw: |
        {apiVersion: v1, kind: ConfigMap, metadata: {name: raw, namespace: plain}, data: {probe: intact}}
        ---
        {apiVersion: v1, kind: Namespace, metadata: {name: plain}}
  - name: templated
    dependsOn: [raw]
    waitForPreCondition: &made
      objects: [{key: plain, apiVersion: v1, kind: Namespace, name: plain}]
      expression: plain.status.phase == 'Active'
    manifests:
      template: |
        apiVersion: v1
        kind: ConfigMap
        metadata: {name: "for-{{ .Cluster.metadata.name }}", namespace: plain}
        data: {probe: intact, zone: {{ .Cluster.spec.vars.zone | quote }}}
  - name: copy
    deletionPolicy: Orphan
    secretCopy: {source: values, namespace: copies, name: "{{ .Cluster.metadata.name }}-values"}
  - {name: absent, install: false, manifests: {raw: ""}}
  overrides:
  - clusterSelector: {matchExpressions: [{key: ring, operator: In, values: [prod]}]}
    kubernetesVersion: ">=1.30"
    components:
    - {name: web, helm: {values: {overridden: true}}}
    - {name: steady, helm: {serviceTemplate: app, namespace: web, values: {own: 1}}}
  stages:
    AfterControlPlaneInitialized: [{component: raw, waitForPostCondition: *made}, {component: web}]
    BeforeClusterUpgrade: [{component: absent, action: Delete}, {component: web, waitForPreCondition: *deployed}]
---
apiVersion: outfitter.dev/v1alpha1
kind: ManagedService
metadata: {name: retiring}
spec:
  clusterSelector: {matchLabels: {fleet: edge}}
  removalLimit: 1
  components:
  - {name: old, helm: {chart: {repository: CHARTS/public, name: app, version: 1.0.0}}}
  - name: old-objects
    manifests: {raw: "{apiVersion: v1, kind: ConfigMap, metadata: {name: old}, data: {probe: intact}}"}
---
apiVersion: outfitter.dev/v1alpha1
kind: ManagedService
metadata: {name: reverted, annotations: {outfitter.dev/reconcile-at: first}}
spec:
  clusterSelector: {matchLabels: {ring: canary}}
  rollout: {onFailure: Revert}
  components:
  - name: note
    manifests: {raw: "{apiVersion: v1, kind: ConfigMap, metadata: {name: reverted}, data: {probe: intact}}"}
---
apiVersion: outfitter.dev/v1alpha1
kind: ClusterAddon
metadata: {name: standalone}
spec:
  clusterRef: {name: prod}
  hubServiceAccountName: addons
  components:
  - name: a-component-whose-name-is-too-long-for-a-release-of-helm
    helm:
      chart: {repository: CHARTS/public, name: app, version: ">=1.0 <1.1"}
      namespace: long
      storageNamespace: records
  - {name: on-hub, placement: Hub, helm: {serviceTemplate: app, namespace: fleet}}
---
apiVersion: outfitter.dev/v1alpha1
kind: ClusterAddon
metadata: {name: rolled-back, annotations: {outfitter.dev/reconcile-at: first}}
spec:
  clusterRef: {name: canary}
  components:
  - name: fragile
    helm:
      chart: {repository: CHARTS/public, name: app, version: 1.0.0}
      values: {image: "app:1", unprobed: true}
      onFailure: Rollback
---
apiVersion: outfitter.dev/v1alpha1
kind: ClusterAddon
metadata: {name: cloud}
spec:
  clusterRef: {name: cloud}
  components:
  - name: dns
    eksAddon:
      name: coredns
      version: latest
      configuration: {replicas: 2}
      configurationTemplate: "cluster: {{ .Cluster.metadata.name }}"
      serviceAccountRoleARN: arn:aws:iam::111122223333:role/dns
