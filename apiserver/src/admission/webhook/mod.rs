//! Mutating and validating webhooks.

mod call;

use std::sync::Arc;

use k8s_openapi::{
    api::admissionregistration::v1::{
        MatchCondition, MutatingWebhookConfiguration, RuleWithOperations, ValidatingWebhookConfiguration,
        WebhookClientConfig,
    },
    apimachinery::pkg::apis::meta::v1::LabelSelector,
};
use kube::{
    Api, Client, Resource,
    runtime::{reflector::Store, watcher},
};
use serde_json::Value;

use self::call::{Clients, Decision};
use super::{cel, matching::Request};
use crate::{error::ApiError, object::Object, patch::apply_json_patch, reflector::start_reflector};

/// Makes what a webhook has patched an object of its kind again, or says why it is none.
pub(super) type Decode<'a> = &'a (dyn Fn(Value) -> Result<Object, String> + Sync);

pub(super) struct Webhooks {
    mutating: Store<MutatingWebhookConfiguration>,
    validating: Store<ValidatingWebhookConfiguration>,
    clients: Clients,
}

/// What the two webhook types of the API have in common.
struct Webhook<'a> {
    name: &'a str,
    endpoint: &'a WebhookClientConfig,
    rules: &'a [RuleWithOperations],
    namespaces: Option<&'a LabelSelector>,
    objects: Option<&'a LabelSelector>,
    conditions: &'a [MatchCondition],
    review_versions: &'a [String],
    timeout_seconds: u64,
    ignore_failure: bool,
}

macro_rules! webhook {
    ($hook:expr) => {
        Webhook {
            name: &$hook.name,
            endpoint: &$hook.client_config,
            rules: $hook.rules.as_deref().unwrap_or_default(),
            namespaces: $hook.namespace_selector.as_ref(),
            objects: $hook.object_selector.as_ref(),
            conditions: $hook.match_conditions.as_deref().unwrap_or_default(),
            review_versions: &$hook.admission_review_versions,
            timeout_seconds: $hook.timeout_seconds.map_or(10, |seconds| seconds.unsigned_abs().into()),
            ignore_failure: $hook.failure_policy.as_deref() == Some("Ignore"),
        }
    };
}

fn by_name<K: Resource<DynamicType = ()> + Clone>(store: &Store<K>) -> Vec<Arc<K>> {
    let mut configurations = store.state();
    configurations.sort_by(|a, b| a.meta().name.cmp(&b.meta().name));
    configurations
}

impl Webhooks {
    pub(super) async fn new(hub: &Client) -> Self {
        let everything = watcher::Config::default;
        let (mutating, validating) = tokio::join!(
            start_reflector(Api::all(hub.clone()), everything()),
            start_reflector(Api::all(hub.clone()), everything())
        );
        Self { mutating, validating, clients: Clients::new() }
    }

    /// Calls each in turn, then once more those that ask for it and whose result a later one changed.
    pub(super) async fn mutate(
        &self,
        request: &Request<'_>,
        mut object: Option<&mut Object>,
        decode: Decode<'_>,
    ) -> Result<(), ApiError> {
        let configurations = by_name(&self.mutating);
        let hooks: Vec<_> =
            configurations.iter().flat_map(|configuration| configuration.webhooks.iter().flatten()).collect();
        let (mut changes, mut reinvocable) = (0, Vec::new());
        for hook in hooks {
            if let Some(changed) = self.mutate_with(&webhook!(hook), request, object.as_deref_mut(), decode).await? {
                changes += usize::from(changed);
                if hook.reinvocation_policy.as_deref() == Some("IfNeeded") {
                    reinvocable.push((hook, changes));
                }
            }
        }
        for (hook, changes_seen) in reinvocable {
            if changes > changes_seen {
                changes += usize::from(
                    self.mutate_with(&webhook!(hook), request, object.as_deref_mut(), decode).await? == Some(true),
                );
            }
        }
        Ok(())
    }

    /// Whether the webhook changed the object, if it was called.
    async fn mutate_with(
        &self,
        hook: &Webhook<'_>,
        request: &Request<'_>,
        object: Option<&mut Object>,
        decode: Decode<'_>,
    ) -> Result<Option<bool>, ApiError> {
        let Some(patch) = self.call_if_matching(hook, request, object.as_deref()).await? else { return Ok(None) };
        let Some(object) = object.filter(|_| !patch.is_null()) else { return Ok(Some(false)) };
        let unusable = |why: String| {
            ApiError::internal(format!("the patch of admission webhook {:?} is unusable: {why}", hook.name))
        };
        let patched = apply_json_patch(object.value().clone(), patch).map_err(|error| unusable(error.to_string()))?;
        let patched = decode(patched).map_err(unusable)?;
        Ok(Some(std::mem::replace(object, patched) != *object))
    }

    pub(super) async fn validate(&self, request: &Request<'_>, object: Option<&Object>) -> Result<(), ApiError> {
        let configurations = by_name(&self.validating);
        let hooks = configurations.iter().flat_map(|configuration| configuration.webhooks.iter().flatten());
        let hooks: Vec<_> = hooks.map(|hook| webhook!(hook)).collect();
        let calls: Vec<_> = hooks.iter().map(|hook| self.call_if_matching(hook, request, object)).collect();
        futures::future::join_all(calls).await.into_iter().try_for_each(|outcome| outcome.map(drop))
    }

    /// The patch of a webhook that allowed the write, null if it sent none. `None` if it has no say.
    async fn call_if_matching(
        &self,
        hook: &Webhook<'_>,
        request: &Request<'_>,
        object: Option<&Object>,
    ) -> Result<Option<Value>, ApiError> {
        if !request.matches_rules(hook.rules) || !request.matches_selectors(hook.namespaces, hook.objects, object) {
            return Ok(None);
        }
        if !hook.conditions.is_empty() {
            let conditions = hook.conditions.to_vec();
            match cel::with_scope(request.cel_inputs(object), move |scope| scope.all_match(&conditions)).await {
                Ok(true) => {}
                Err(why) if !hook.ignore_failure => {
                    return Err(ApiError::forbidden(request.attributes.object_id(object), why));
                }
                Ok(false) | Err(_) => return Ok(None),
            }
        }
        match Box::pin(self.clients.call(hook, request.attributes, object)).await {
            Ok(Decision::Allowed { patch }) => Ok(Some(patch)),
            Ok(Decision::Denied(error)) => Err(error),
            Err(why) if hook.ignore_failure => {
                tracing::warn!(webhook = ?hook.name, error = ?why, "a webhook failed, and its failurePolicy is Ignore");
                Ok(None)
            }
            Err(why) => Err(ApiError::internal(format!("failed calling webhook {:?}: {why}", hook.name))),
        }
    }
}
