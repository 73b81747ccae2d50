use k8s_openapi::api::authorization::v1::{
    FieldSelectorAttributes, LabelSelectorAttributes, NonResourceAttributes, ResourceAttributes,
    SubjectAccessReviewSpec,
};

use super::user::User;
use crate::error::{ApiError, ObjectId};

/// Something that a user may or may not do. An empty string stands for "none" or "all", as in a review.
#[derive(Debug, Clone, Default, PartialEq, Eq, Hash)]
pub(crate) struct Access {
    pub(crate) verb: String,
    /// Set, in place of all that follows, for a request that is not about a resource.
    pub(crate) path: String,
    pub(crate) group: String,
    pub(crate) version: String,
    pub(crate) resource: String,
    pub(crate) subresource: String,
    pub(crate) namespace: String,
    pub(crate) name: String,
    pub(crate) label_selector: String,
    pub(crate) field_selector: String,
}

impl Access {
    pub(crate) fn core(verb: &str, resource: &str, namespace: &str, name: Option<String>) -> Self {
        let (verb, resource, namespace) = (verb.into(), resource.into(), namespace.into());
        Self { verb, version: "v1".into(), resource, namespace, name: name.unwrap_or_default(), ..Self::default() }
    }

    pub(crate) fn is_resource(&self) -> bool {
        self.path.is_empty()
    }

    pub(super) fn review_for(&self, user: &User) -> SubjectAccessReviewSpec {
        let text = |text: &String| (!text.is_empty()).then(|| text.clone());
        let resource = || ResourceAttributes {
            verb: text(&self.verb),
            group: text(&self.group),
            version: text(&self.version),
            resource: text(&self.resource),
            subresource: text(&self.subresource),
            namespace: text(&self.namespace),
            name: text(&self.name),
            label_selector: text(&self.label_selector)
                .map(|raw| LabelSelectorAttributes { raw_selector: Some(raw), requirements: None }),
            field_selector: text(&self.field_selector)
                .map(|raw| FieldSelectorAttributes { raw_selector: Some(raw), requirements: None }),
        };
        let user = user.info();
        SubjectAccessReviewSpec {
            user: user.username,
            uid: user.uid,
            groups: user.groups,
            extra: user.extra,
            resource_attributes: self.is_resource().then(resource),
            non_resource_attributes: text(&self.path)
                .map(|path| NonResourceAttributes { path: Some(path), verb: text(&self.verb) }),
        }
    }

    /// The refusal, in Kubernetes' words.
    pub(super) fn denied(&self, user: &User, reason: &str) -> ApiError {
        let Self { verb, path, group, resource, subresource, namespace, name, .. } = self;
        let full = if subresource.is_empty() { resource.clone() } else { format!("{resource}/{subresource}") };
        let what = match namespace.as_str() {
            _ if !self.is_resource() => format!("path {path:?}"),
            "" => format!("resource {full:?} in API group {group:?} at the cluster scope"),
            _ => format!("resource {full:?} in API group {group:?} in the namespace {namespace:?}"),
        };
        let separator = if reason.is_empty() { "" } else { ": " };
        ApiError::forbidden(
            ObjectId { group, kind: resource, name },
            format!("User {:?} cannot {verb} {what}{separator}{reason}", user.name),
        )
    }
}
