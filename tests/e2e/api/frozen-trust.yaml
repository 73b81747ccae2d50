# Leaves the published CAs of a test's own hub to that test.
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata: {name: frozen-trust}
spec:
  matchConstraints:
    resourceRules:
    - apiGroups: [""]
      apiVersions: [v1]
      operations: [UPDATE]
      resources: [configmaps]
      resourceNames: [extension-apiserver-authentication]
  validations:
  - expression: request.userInfo.username == 'admin'
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata: {name: frozen-trust}
spec: {policyName: frozen-trust, validationActions: [Deny]}
