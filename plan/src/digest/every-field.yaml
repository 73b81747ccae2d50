# Sets every field that the first release has. Do not add later ones: the digests of this are pinned.
priority: 7
deletionPolicy: Orphan
hubServiceAccountName: installer
components:
- name: app
  install: false
  dependsOn: [base, other/cni]
  placement: Hub
  adopt: IfIdentical
  wait: false
  timeout: 90s
  drift: {policy: Report, ignore: [{kind: Deployment, name: app, paths: [/spec/replicas]}, {paths: []}]}
  deletionPolicy: Delete
  waitForPreCondition: {objects: [], expression: "true"}
  waitForPostCondition:
    objects:
    - {key: web, apiVersion: apps/v1, kind: Deployment, namespace: web, name: web}
    - {key: node, apiVersion: v1, kind: Node, name: first}
    expression: web.status.readyReplicas > 0
  helm:
    chart: {repository: "oci://registry.example.com/charts", name: app, version: 1.x, secretRef: {name: login}, plainHTTP: true}
    releaseName: app-{{ .Cluster.metadata.name }}
    namespace: apps
    storageNamespace: flux-system
    values: {replicas: 2, ratio: 0.5, name: é, gone: null, list: [{b: 1, a: true}]}
    valuesTemplate: "region: {{ .Cluster.spec.vars.region }}"
    valuesFrom: [{kind: Secret, name: db}, {kind: ConfigMap, name: shared, key: prod.yaml, optional: true}]
    crds: Skip
    onFailure: Rollback
    delivery: Sveltos
- {name: base, drift: {}, helm: {serviceTemplate: base}}
- {name: plain, helm: {chart: {repository: "https://charts.example.com", name: plain, version: 1.0.0}}}
- {name: raw, manifests: {raw: ""}}
- {name: templated, manifests: {template: "kind: {{ .Kind }}"}}
- {name: copy, secretCopy: {source: pull, namespace: apps}}
- {name: renamed, secretCopy: {source: pull, namespace: apps, name: registry}}
- {name: csi, eksAddon: {name: aws-ebs-csi-driver}}
- name: cni
  eksAddon:
    name: vpc-cni
    version: v1.19.0-eksbuild.1
    configuration: {env: {A: b}}
    configurationTemplate: "c: d"
    serviceAccountRoleARN: arn:aws:iam::111122223333:role/cni
    onConflict: Preserve
overrides:
- components: []
- clusterSelector: {}
  components: [{name: app, install: true}]
- clusterSelector:
    matchLabels: {tier: large}
    matchExpressions: [{key: env, operator: In, values: [prod]}, {key: gpu, operator: Exists}]
  kubernetesVersion: ">=1.34"
  components: [{name: app, helm: {values: {replicas: 5}}}]
stages:
  AfterControlPlaneInitialized: [{component: base}]
  BeforeClusterUpgrade:
  - component: app
    action: Delete
    waitForPreCondition: {objects: [], expression: "true"}
    waitForPostCondition: {objects: [{key: a, apiVersion: v1, kind: ConfigMap, namespace: a, name: a}], expression: has(a.data)}
  AfterControlPlaneUpgrade: [{component: raw}]
  AfterClusterUpgrade: [{component: copy}]
  BeforeClusterDelete: [{component: base, action: Delete}]
