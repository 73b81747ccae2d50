//! The hub's admission control. kube-apiserver proxies our requests without reading them, so it is run here.

mod attributes;
mod cel;
mod matching;
mod namespace;
mod policy;
mod webhook;

use kube::Client;

pub(crate) use self::attributes::{Attributes, Operation};
use self::{
    matching::Request,
    namespace::Namespaces,
    policy::Policies,
    webhook::{Decode, Webhooks},
};
use crate::{auth::Authorizer, error::ApiError, object::Object, write::Caller};

/// NamespaceLifecycle, mutating webhooks, ValidatingAdmissionPolicy and validating webhooks, in that order.
pub struct HubAdmission {
    namespaces: Namespaces,
    webhooks: Webhooks,
    policies: Policies,
    authorizer: Authorizer,
}

impl HubAdmission {
    /// Waits until the hub's configuration is known, and follows it from then on.
    pub async fn new(hub: Client, authorizer: Authorizer) -> Self {
        let (namespaces, webhooks, policies) =
            tokio::join!(Namespaces::new(&hub), Webhooks::new(&hub), Policies::new(&hub));
        Self { namespaces, webhooks, policies, authorizer }
    }

    /// `object` is `None` for a deletion.
    pub(crate) async fn mutate(
        &self,
        attributes: &Attributes<'_>,
        object: Option<&mut Object>,
        decode: Decode<'_>,
    ) -> Result<(), ApiError> {
        let Some(request) = self.request(attributes).await? else { return Ok(()) };
        namespace::check_lifecycle(&request, object.as_deref())?;
        self.webhooks.mutate(&request, object, decode).await
    }

    pub(crate) async fn validate(&self, attributes: &Attributes<'_>, object: Option<&Object>) -> Result<(), ApiError> {
        let Some(request) = self.request(attributes).await? else { return Ok(()) };
        self.policies.validate(&request, object).await?;
        self.webhooks.validate(&request, object).await
    }

    pub(crate) async fn does_namespace_stay(&self, name: &str) -> Result<bool, ApiError> {
        Ok(self.namespaces.get(name).await?.is_some_and(|namespace| !namespace::is_terminating(&namespace)))
    }

    async fn request<'a>(&'a self, attributes: &'a Attributes<'a>) -> Result<Option<Request<'a>>, ApiError> {
        if matches!(attributes.write.caller, Caller::ServerWithoutAdmission) {
            return Ok(None);
        }
        let namespace = self.namespaces.get(&attributes.write.namespace).await?;
        Ok(Some(Request { attributes, namespace, authorizer: &self.authorizer }))
    }
}
