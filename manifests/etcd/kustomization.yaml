# Several replicas on an etcd of your own. docs/high-availability.md says what it needs.
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
resources: [../base, replicas.yaml]
patches:
- path: deployment.yaml
