//! ValidatingAdmissionPolicy.

use std::sync::Arc;

use http::StatusCode;
use k8s_openapi::{
    api::admissionregistration::v1::{
        ParamKind, ParamRef, ValidatingAdmissionPolicy as Policy, ValidatingAdmissionPolicyBinding as Binding,
        ValidatingAdmissionPolicyBindingSpec, ValidatingAdmissionPolicySpec, Validation,
    },
    apimachinery::pkg::apis::meta::v1::StatusCause,
};
use kube::{
    Api, Client, ResourceExt,
    api::{DynamicObject, ListParams},
    core::{GroupVersion, Selector},
    discovery,
    runtime::{
        reflector::{ObjectRef, Store},
        watcher,
    },
};
use serde_json::Value;

use super::{
    cel::{self, Scope},
    matching::Request,
};
use crate::{
    error::{ApiError, describe},
    object::Object,
    reflector::start_reflector,
};

pub(super) struct Policies {
    hub: Client,
    policies: Store<Policy>,
    bindings: Store<Binding>,
}

struct Violation {
    message: String,
    reason: Option<String>,
}

impl From<String> for Violation {
    fn from(message: String) -> Self {
        Self { message, reason: None }
    }
}

impl Policies {
    pub(super) async fn new(hub: &Client) -> Self {
        let everything = watcher::Config::default;
        let (policies, bindings) = tokio::join!(
            start_reflector(Api::all(hub.clone()), everything()),
            start_reflector(Api::all(hub.clone()), everything())
        );
        Self { hub: hub.clone(), policies, bindings }
    }

    pub(super) async fn validate(&self, request: &Request<'_>, object: Option<&Object>) -> Result<(), ApiError> {
        let mut bindings = self.bindings.state();
        bindings.sort_by(|a, b| a.metadata.name.cmp(&b.metadata.name));
        for binding in &bindings {
            let Some(bound) = &binding.spec else { continue };
            let Some(policy) = bound.policy_name.as_ref().and_then(|name| self.policies.get(&ObjectRef::new(name)))
            else {
                continue;
            };
            let Some(spec) = &policy.spec else { continue };
            if !spec
                .match_constraints
                .iter()
                .chain(&bound.match_resources)
                .all(|criteria| request.matches_resources(criteria, object))
            {
                continue;
            }
            let violations = match Box::pin(self.evaluate(&policy, spec, bound, request, object)).await {
                Ok(violations) => violations,
                Err(_) if ignores_failure(spec) => continue,
                Err(error) => vec![error.into()],
            };
            let source =
                format!("ValidatingAdmissionPolicy '{}' with binding '{}'", policy.name_any(), binding.name_any());
            for violation in violations {
                enforce(request, object, bound, &source, violation)?;
            }
        }
        Ok(())
    }

    async fn evaluate(
        &self,
        policy: &Arc<Policy>,
        spec: &ValidatingAdmissionPolicySpec,
        binding: &ValidatingAdmissionPolicyBindingSpec,
        request: &Request<'_>,
        object: Option<&Object>,
    ) -> Result<Vec<Violation>, String> {
        let parameter_sets = match (&spec.param_kind, &binding.param_ref) {
            (Some(kind), Some(reference)) => {
                let found = self.parameters(kind, reference, &request.attributes.write.namespace).await;
                found.map_err(|error| format!("failed to configure binding: {error}"))?
            }
            _ => vec![Value::Null],
        };
        let mut violations = Vec::new();
        for parameters in parameter_sets {
            let (mut inputs, policy) = (request.cel_inputs(object), policy.clone());
            inputs.data["params"] = parameters;
            let run =
                move |scope: &mut Scope| policy.spec.as_ref().map_or(Ok(Vec::new()), |spec| violations_of(spec, scope));
            violations.extend(cel::with_scope(inputs, run).await?);
        }
        Ok(violations)
    }

    async fn parameters(
        &self,
        kind: &ParamKind,
        reference: &ParamRef,
        own_namespace: &str,
    ) -> Result<Vec<Value>, String> {
        let version = kind
            .api_version
            .as_deref()
            .unwrap_or_default()
            .parse::<GroupVersion>()
            .map_err(|error| describe(&error))?;
        let kind = version.with_kind(kind.kind.as_deref().unwrap_or_default());
        let (resource, capabilities) =
            discovery::pinned_kind(&self.hub, &kind).await.map_err(|error| describe(&error))?;
        let api = match capabilities.scope {
            discovery::Scope::Cluster => Api::<DynamicObject>::all_with(self.hub.clone(), &resource),
            discovery::Scope::Namespaced => Api::namespaced_with(
                self.hub.clone(),
                reference.namespace.as_deref().unwrap_or(own_namespace),
                &resource,
            ),
        };
        let found = match &reference.name {
            Some(name) => api.get_opt(name).await.map(Vec::from_iter),
            None => {
                let selector = Selector::try_from(reference.selector.clone().unwrap_or_default())
                    .map_err(|error| describe(&error))?;
                api.list(&ListParams::default().labels_from(&selector)).await.map(|list| list.items)
            }
        };
        let found = found.map_err(|error| describe(&error))?;
        if found.is_empty() && reference.parameter_not_found_action.as_deref() != Some("Allow") {
            return Err("no params found for policy binding with `Deny` parameterNotFoundAction".into());
        }
        found.iter().map(|object| serde_json::to_value(object).map_err(|error| describe(&error))).collect()
    }
}

fn ignores_failure(policy: &ValidatingAdmissionPolicySpec) -> bool {
    policy.failure_policy.as_deref() == Some("Ignore")
}

fn violations_of(policy: &ValidatingAdmissionPolicySpec, scope: &mut Scope) -> Result<Vec<Violation>, String> {
    if !scope.all_match(policy.match_conditions.as_deref().unwrap_or_default())? {
        return Ok(Vec::new());
    }
    scope.define(policy.variables.as_deref().unwrap_or_default());
    let violation = |validation: &Validation| match scope.test(&validation.expression) {
        Ok(true) => None,
        Ok(false) => {
            let computed = validation.message_expression.as_ref().and_then(|expression| scope.text(expression));
            let message =
                computed.filter(|text| !text.trim().is_empty() && !text.contains('\n')).or(validation.message.clone());
            let message = message.unwrap_or_else(|| format!("failed expression: {}", validation.expression.trim()));
            Some(Violation { message, reason: validation.reason.clone() })
        }
        Err(error) => (!ignores_failure(policy)).then(|| error.into()),
    };
    Ok(policy.validations.iter().flatten().filter_map(violation).collect())
}

fn enforce(
    request: &Request<'_>,
    object: Option<&Object>,
    binding: &ValidatingAdmissionPolicyBindingSpec,
    source: &str,
    Violation { message, reason }: Violation,
) -> Result<(), ApiError> {
    let has_action = |action: &str| binding.validation_actions.iter().flatten().any(|listed| listed == action);
    let object_id = request.attributes.object_id(object);
    if has_action("Audit") {
        tracing::info!(target: "audit", policy = ?source, object = %object_id, violation = ?message, "policy violated");
    }
    if has_action("Warn") {
        request.attributes.write.warn(format!("Validation failed for {source}: {message}"));
    }
    if !has_action("Deny") {
        return Ok(());
    }
    let (code, reason) = match reason.as_deref() {
        Some("Unauthorized") => (StatusCode::UNAUTHORIZED, "Unauthorized"),
        Some("Forbidden") => (StatusCode::FORBIDDEN, "Forbidden"),
        Some("RequestEntityTooLarge") => (StatusCode::PAYLOAD_TOO_LARGE, "RequestEntityTooLarge"),
        _ => (StatusCode::UNPROCESSABLE_ENTITY, "Invalid"),
    };
    let why = format!("{source} denied request: {message}");
    let error = ApiError::new(code, reason, ApiError::forbidden(object_id, &why)).with_details(object_id);
    Err(error.with_causes([StatusCause { message: Some(why), ..Default::default() }]))
}
