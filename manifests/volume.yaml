apiVersion: v1
kind: PersistentVolumeClaim
metadata: {name: outfitter, namespace: outfitter-system}
spec:
  accessModes: [ReadWriteOnce]
  resources: {requests: {storage: 5Gi}}
