kind: ValidatingAdmissionPolicy
spec:
  paramKind: {kind: Limits}
  variables:
  - {name: containers, expression: "object.spec.containers + object.spec.?initContainers.orValue([])"}
  validations:
  - expression: "variables.containers.all(c, params.registries.exists(r, c.image.startsWith(r)))"
  - expression: "variables.containers.all(c, !quantity(c.resources.limits.memory).isGreaterThan(quantity(params.memory)))"
  - expression: "object.kind != 'Pod' || object.metadata.?labels.orValue({}).all(k, v, size(v) <= 5)"
---
kind: Limits
registries: [registry.example.com/]
memory: 1Gi
---
kind: Pod
metadata: {labels: {size: größe}}
spec:
  containers: [{image: registry.example.com/a, resources: {limits: {memory: 1000M}}}]
---
kind: Pod
metadata: {labels: {size: larger}}
spec:
  containers: [{image: registry.example.com/a}]
  initContainers: [{image: b, resources: {limits: {memory: 1.1Gi}}}]
