//! Whether a webhook or a policy concerns a write.

use std::sync::Arc;

use k8s_openapi::{
    api::{
        admissionregistration::v1::{MatchResources, NamedRuleWithOperations, RuleWithOperations},
        core::v1::Namespace,
    },
    apimachinery::pkg::apis::meta::v1 as meta,
};
use kube::ResourceExt;
use serde_json::json;

use super::{
    attributes::Attributes,
    cel::{Check, Inputs},
};
use crate::{
    auth::{Access, Authorizer},
    object::Object,
    selector::LabelSelector,
};

pub(super) struct Request<'a> {
    pub(super) attributes: &'a Attributes<'a>,
    pub(super) namespace: Option<Arc<Namespace>>,
    pub(super) authorizer: &'a Authorizer,
}

/// The two rule types of the API have these fields in common.
macro_rules! matches_rule {
    ($request:expr, $rule:expr) => {{
        let Attributes { group, version, resource, write, operation, .. } = $request.attributes;
        $rule.scope.as_deref() != Some("Cluster")
            && contains_or_wildcard(&$rule.operations, operation.as_str())
            && contains_or_wildcard(&$rule.api_groups, group)
            && contains_or_wildcard(&$rule.api_versions, version)
            && $rule
                .resources
                .iter()
                .flatten()
                .any(|pattern| matches_resource(pattern, resource, write.subresource.as_str()))
    }};
}

fn contains_or_wildcard(choices: &Option<Vec<String>>, value: &str) -> bool {
    choices.iter().flatten().any(|choice| choice == "*" || choice == value)
}

/// `*` covers no subresource, and `*/*` covers everything.
fn matches_resource(pattern: &str, resource: &str, subresource: &str) -> bool {
    let (first, second) = pattern.split_once('/').unwrap_or((pattern, ""));
    (first == "*" || first == resource) && (second == "*" || second == subresource)
}

impl Request<'_> {
    pub(super) fn matches_rules(&self, rules: &[RuleWithOperations]) -> bool {
        rules.iter().any(|rule| matches_rule!(self, rule))
    }

    /// The object selector may match either the new or the old object.
    pub(super) fn matches_selectors(
        &self,
        namespaces: Option<&meta::LabelSelector>,
        objects: Option<&meta::LabelSelector>,
        object: Option<&Object>,
    ) -> bool {
        let [namespaces, objects] =
            [namespaces, objects].map(|selector| selector.map(LabelSelector::from).unwrap_or_default());
        namespaces.matches(|key| self.namespace.as_ref()?.labels().get(key).map(String::as_str))
            && object.into_iter().chain(self.attributes.old).any(|object| objects.matches(|key| object.label(key)))
    }

    pub(super) fn matches_resources(&self, criteria: &MatchResources, object: Option<&Object>) -> bool {
        let name = object.or(self.attributes.old).map(Object::name).unwrap_or_default();
        let matches_rule = |rule: &NamedRuleWithOperations| {
            let names = rule.resource_names.as_deref().unwrap_or_default();
            matches_rule!(self, rule) && (names.is_empty() || names.iter().any(|listed| listed == name))
        };
        let included = criteria.resource_rules.as_deref().unwrap_or_default();
        (included.is_empty() || included.iter().any(matches_rule))
            && !criteria.exclude_resource_rules.iter().flatten().any(matches_rule)
            && self.matches_selectors(criteria.namespace_selector.as_ref(), criteria.object_selector.as_ref(), object)
    }

    pub(super) fn cel_inputs(&self, object: Option<&Object>) -> Inputs {
        let Attributes { group, resource, write, old, .. } = self.attributes;
        let data = json!({
            "object": object.map(Object::value),
            "oldObject": old.map(Object::value),
            "request": self.attributes.admission_request(object),
            "namespaceObject": self.namespace.as_deref(),
        });
        let access = Access {
            group: group.to_string(),
            resource: resource.to_string(),
            subresource: write.subresource.as_str().into(),
            namespace: write.namespace.clone(),
            name: self.attributes.object_id(object).name.into(),
            ..Access::default()
        };
        Inputs { data, check: Check { authorizer: self.authorizer.clone(), user: self.attributes.user(), access } }
    }
}

#[cfg(test)]
mod tests {
    #[test]
    fn patterns_tell_resources_from_subresources() {
        for (pattern, main, status) in [
            ("*", true, false),
            ("*/*", true, true),
            ("things", true, false),
            ("things/*", true, true),
            ("*/status", false, true),
            ("others/*", false, false),
        ] {
            assert_eq!(
                [super::matches_resource(pattern, "things", ""), super::matches_resource(pattern, "things", "status")],
                [main, status],
                "{pattern}"
            );
        }
    }
}
