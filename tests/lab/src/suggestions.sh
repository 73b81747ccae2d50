export PATH="$LAB/bin:$PATH" KUBECONFIG="$LAB/hub"
kubectl get msvc,cad,mcl -n fleet

# Bring the other cluster into the service
kubectl label -n fleet mcl/staging-1 env=prod --overwrite
helm list -A --kubeconfig "$LAB/staging-1"

# Change a value
kubectl patch -n fleet msvc/edge --type json \
  -p '[{"op": "replace", "path": "/spec/components/1/helm/values/replicas", "value": 3}]'
kubectl get deployments -A --kubeconfig "$LAB/prod-1"

# Delete the service, which returns when its releases are gone
kubectl delete -n fleet msvc/edge
helm list -A --kubeconfig "$LAB/prod-1"

# Start over
kubectl apply -n fleet -f "$LAB/edge.yaml"
