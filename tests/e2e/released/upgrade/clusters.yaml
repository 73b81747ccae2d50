apiVersion: outfitter.dev/v1alpha1
kind: ManagedCluster
metadata: {name: canary, labels: {fleet: edge, ring: canary}}
spec: {kubeconfig: {secretRef: {name: canary}}, vars: {zone: north}}
---
apiVersion: outfitter.dev/v1alpha1
kind: ManagedCluster
metadata: {name: prod, labels: {fleet: edge, ring: prod}}
spec: {kubeconfig: {secretRef: {name: prod}}, vars: {zone: süd}}
---
apiVersion: outfitter.dev/v1alpha1
kind: ManagedCluster
metadata: {name: cloud}
spec:
  eks:
    management: Manage
    region: eu-west-1
    credentialsSecretRef: {name: aws}
    roleARN: arn:aws:iam::111122223333:role/cluster
    subnetIDs: [subnet-a, subnet-b]
    tags: {team: platform}
    nodeGroups: [{name: main, roleARN: "arn:aws:iam::111122223333:role/nodes"}]
---
apiVersion: outfitter.dev/v1alpha1
kind: ClusterDiscovery
metadata: {name: eks}
spec:
  eks: {regions: [eu-west-1], credentialsSecretRef: {name: aws}}
  selector: {matchLabels: {discover: me}}
