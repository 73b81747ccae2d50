# Argo CD's health checks for the Outfitter kinds. It is a patch:
#   kubectl patch -n argocd configmap/argocd-cm --type merge --patch-file manifests/argocd-health.yaml
data:
  resource.customizations.health.outfitter.dev_ManagedService: &check |
    local health = {status = "Progressing", message = "Outfitter has not seen this generation yet"}
    local current = {}
    for _, condition in ipairs(obj.status and obj.status.conditions or {}) do
      if condition.observedGeneration == obj.metadata.generation then current[condition.type] = condition end
    end
    local ready = current.Ready
    if ready == nil then return health end
    health.message = ready.reason .. ": " .. ready.message
    local held = {OutsideWindow = true, Pinned = true, WaitingForApproval = true}
    if current.Stalled ~= nil and current.Stalled.status == "True" then
      health.status = "Degraded"
    elseif current.Healthy ~= nil and current.Healthy.status == "False" then
      health.status = "Degraded"
      health.message = current.Healthy.reason .. ": " .. current.Healthy.message
    elseif ready.status == "Unknown" or held[ready.reason] then
      health.status = "Suspended"
    elseif ready.status == "True" then
      health.status = "Healthy"
    end
    return health
  resource.customizations.health.outfitter.dev_ClusterAddon: *check
  resource.customizations.health.outfitter.dev_ClusterDiscovery: *check
  resource.customizations.health.outfitter.dev_ManagedCluster: *check
  resource.customizations.health.outfitter.dev_ServiceTemplate: *check
