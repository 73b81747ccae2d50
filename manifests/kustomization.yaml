# One replica, with its store on a volume. docs/install.md says how to give it your image.
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
resources: [base, volume.yaml]
