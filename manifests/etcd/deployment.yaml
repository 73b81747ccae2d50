apiVersion: apps/v1
kind: Deployment
metadata: {name: outfitter, namespace: outfitter-system}
spec:
  replicas: 2
  strategy:
    type: RollingUpdate
    rollingUpdate: {maxUnavailable: 0}
  template:
    spec:
      topologySpreadConstraints:
      - topologyKey: kubernetes.io/hostname
        maxSkew: 1
        whenUnsatisfiable: ScheduleAnyway
        labelSelector:
          matchLabels: {app.kubernetes.io/name: outfitter}
      containers:
      - name: outfitter
        args:
        - serve
        - --data-dir=/data
        - --logging-format=json
        - --etcd-servers=$(ETCD_SERVERS)
        - --etcd-cafile=/etcd/ca.crt
        - --etcd-certfile=/etcd/tls.crt
        - --etcd-keyfile=/etcd/tls.key
        env:
        - name: ETCD_SERVERS
          valueFrom: {secretKeyRef: {name: outfitter-etcd, key: servers}}
        # Until the Service no longer leads here.
        lifecycle: {preStop: {sleep: {seconds: 5}}}
        volumeMounts: [{name: etcd, mountPath: /etcd, readOnly: true}]
      volumes:
      - {name: data, persistentVolumeClaim: null, emptyDir: {}}
      - {name: etcd, secret: {secretName: outfitter-etcd}}
